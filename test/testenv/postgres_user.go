package testenv

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// nobody runs the server for root, whom PostgreSQL refuses.
const nobody = 65534

// install makes the server's folder, and returns its program and the user to run it as, or nil.
func (p *Postgres) install() (server string, user *syscall.Credential, err error) {
	if server, err = Find(postgres); err != nil {
		return "", nil, err
	}
	if server, err = filepath.EvalSymlinks(server); err != nil {
		return "", nil, err
	}
	isRoot, temp := os.Geteuid() == 0, os.TempDir()
	if isRoot && !isPublic(temp) {
		temp = "/tmp"
	}
	if p.dir, err = os.MkdirTemp(temp, "spokewire-postgres-"); err != nil || !isRoot {
		return server, nil, err
	}
	if !isPublic(server) {
		copied := filepath.Join(p.dir, "programs")
		err = mirror(filepath.Dir(filepath.Dir(server)), copied)
		server = filepath.Join(copied, "bin", postgres)
	}
	return server, &syscall.Credential{Uid: nobody, Gid: nobody}, errors.Join(err, os.Chown(p.dir, nobody, nobody))
}

// isPublic reports whether every user can enter or run a path.
func isPublic(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o001 != 0 && (path == filepath.Dir(path) || isPublic(filepath.Dir(path)))
}

// mirror makes what a server needs of an installation readable by all, with hard links where it can.
func mirror(from, to string) error {
	unneeded := []string{"include", "conda-meta", "doc", "man", "locale", "terminfo", "zoneinfo", "bitcode"}
	return filepath.WalkDir(from, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := to + strings.TrimPrefix(path, from)
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains(unneeded, entry.Name()):
			return fs.SkipDir
		case entry.IsDir():
			return errors.Join(os.Mkdir(target, 0o700), os.Chmod(target, 0o755)) //nolint:gosec // Another user runs it.
		case entry.Type() == fs.ModeSymlink:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target)) //nolint:gosec // The tree is the tests' own.
		case entry.Name() == postgres || entry.Name() == "initdb":
		case info.Mode().Perm()&0o007 == info.Mode().Perm()>>6&0o005 && os.Link(path, target) == nil: //nolint:gosec // The same.
			return nil
		}
		content, err := os.ReadFile(path)                                                                          //nolint:gosec // The same.
		return errors.Join(err, os.WriteFile(target, relocate(content, from, to), 0o600), os.Chmod(target, 0o755)) //nolint:gosec // The same.
	})
}

// relocate changes the paths that conda has written into a program, which it pads with zeros. Other builds find their files by themselves.
func relocate(program []byte, from, to string) []byte {
	return regexp.MustCompile(regexp.QuoteMeta(from)+`[^\x00]*\x00+`).ReplaceAllFunc(program, func(padded []byte) []byte {
		moved := bytes.ReplaceAll(bytes.TrimRight(padded, "\x00"), []byte(from), []byte(to))
		if len(moved) >= len(padded) {
			return padded
		}
		return append(moved, make([]byte, len(padded)-len(moved))...)
	})
}
