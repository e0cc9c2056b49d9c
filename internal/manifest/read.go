// Package manifest reads users' files, and turns what they hold into bundles, sets and clusters.
//
// A file means what it means to kubectl, but that an integer keeps every digit and a merge
// key overrides nothing. Where kubectl would silently pick one of two readings, as with a
// repeated key, the file is refused. An error starts with its file and line.
package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Options say how files become bundles. Errors call each by its flag.
type Options struct {
	Recursive bool
	// Cluster and Name fill in what a ManifestWork leaves out.
	Cluster, Name string
	// Selector makes a set of what would be a bundle.
	Selector *metav1.LabelSelector
	// IncludeHooks takes Helm's hooks, other than tests, for ordinary objects.
	IncludeHooks bool
	Plain        PlainOptions
	// Skipped, if set, is told of each folder that is not read.
	Skipped func(folder string)
	// Warn is told what is left out, and what may not work as its author expects.
	Warn func(message string)
}

func (o Options) warnf(format string, args ...any) { o.Warn(fmt.Sprintf(format, args...)) }

// Load returns the hub's objects in files, folders or, for "-", stdin, or else one bundle or set
// of their plain manifests. Each path must give an object: a bundle without its objects would prune them.
func Load(paths []string, stdin io.Reader, o Options) (Input, error) {
	var documents []document
	for _, path := range paths {
		found, err := o.read(path, stdin)
		if err != nil {
			return Input{}, err
		}
		kept := o.withoutHooks(found)
		if len(kept) == 0 {
			return Input{}, nothingIn(path, len(found) > 0)
		}
		documents = append(documents, kept...)
	}
	return o.input(documents)
}

const stdinName = "standard input"

func nothingIn(path string, hasHooks bool) error {
	advice := `to remove a bundle, use "hub delete"`
	if path == "-" {
		path, advice = stdinName, "did the command before the pipe fail?"
	}
	if hasHooks {
		return fmt.Errorf("%s holds no objects but Helm's hooks, so nothing was changed; check the chart's values", path)
	}
	return fmt.Errorf("%s holds no objects, so nothing was changed; %s", path, advice)
}

func (o Options) read(path string, stdin io.Reader) ([]document, error) {
	if path == "-" {
		return o.parse(stdinName, stdin)
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && strings.Contains(path, "://"):
		return nil, fmt.Errorf("%s: -f takes no URL; download the file, or pipe it to -f -", path)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w; -f takes a file, a folder, or - for standard input", path, errors.Unwrap(err))
	case err != nil:
		return nil, err
	case info.IsDir():
		return o.readFolder(path)
	}
	return o.readFile(path)
}

func (o Options) readFolder(root string) (documents []document, _ error) {
	skippedFolders := false
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, name)
		// Editors and macOS put hidden files beside the real ones.
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && name != "." && (hidden || !o.Recursive):
			if !hidden {
				skippedFolders = true
				o.skip(path)
			}
			return fs.SkipDir
		case !hidden && entry.Type() == fs.ModeSymlink && isFolder(path):
			o.skip(path)
			return nil
		case entry.IsDir():
			return o.refuseSources(path)
		case hidden || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))):
			return nil
		}
		found, err := o.readFile(path)
		if documents = append(documents, found...); err == nil && len(found) == 0 {
			o.warnf("%s holds no objects", path)
		}
		return err
	})
	if err == nil && len(documents) == 0 && skippedFolders {
		err = fmt.Errorf("%s holds no objects, so nothing was changed; give -R to read the folders in it", root)
	}
	return documents, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (o Options) skip(folder string) {
	if o.Skipped != nil {
		o.Skipped(folder)
	}
}

func (o Options) readFile(path string) ([]document, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return o.parse(path, file)
}
