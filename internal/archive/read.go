package archive

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// maxSmallBytes bounds every entry but the log, and the padding after the last.
const maxSmallBytes = 1 << 20

var errForeign = errors.New(`it is not an archive made by "hub backup"`)

// Read reads an archive to its end, and copies each file to the writer that create
// returns for its name. Unless it returns nil, nothing that was written may be used.
func Read(r io.Reader, create func(name string) (io.Writer, error)) (Info, error) {
	var outside error // What went wrong that is not the archive's fault.
	info, err := read(faultReader{r, &outside}, func(name string) (io.Writer, error) {
		w, err := create(name)
		if err != nil {
			outside = err
		}
		return faultWriter{w, &outside}, err
	})
	if outside != nil {
		return Info{}, outside
	}
	return info, err
}

// Verify reads an archive to its end, and keeps nothing.
func Verify(r io.Reader) (Info, error) {
	return Read(r, func(string) (io.Writer, error) { return io.Discard, nil })
}

func read(r io.Reader, create func(name string) (io.Writer, error)) (Info, error) {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		return Info{}, errForeign
	}
	entries := tar.NewReader(unzipped)
	ix, err := readIndex(entries)
	if err != nil {
		return Info{}, err
	}

	missing := slices.Clone(fileNames)
	for {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Info{}, damaged(err)
		}
		// Only these exact names are ever passed on, so none can leave a folder.
		at := slices.Index(missing, h.Name)
		if at < 0 || !isPlainFile(h) {
			return Info{}, fmt.Errorf("it has the unexpected or unsafe entry %.100q", h.Name)
		}
		missing = slices.Delete(missing, at, at+1)
		want := ix.Files[h.Name]
		if h.Size != want.Size || h.Name != LogFile && h.Size > maxSmallBytes {
			return Info{}, damaged(fmt.Errorf("%s has the wrong size", h.Name))
		}
		w, err := create(h.Name)
		if err != nil {
			return Info{}, err
		}
		if got, err := summarize(io.TeeReader(entries, w)); err != nil {
			return Info{}, damaged(err)
		} else if got != want {
			return Info{}, damaged(fmt.Errorf("%s fails its checksum", h.Name))
		}
	}
	if len(missing) > 0 {
		return Info{}, damaged(fmt.Errorf("it lacks %s", strings.Join(missing, " and ")))
	}
	// gzip checks its own sum only at the end.
	if _, err := io.CopyN(io.Discard, unzipped, maxSmallBytes); err == nil {
		return Info{}, damaged(errors.New("data follows its last entry"))
	} else if !errors.Is(err, io.EOF) {
		return Info{}, damaged(err)
	}
	return ix.Info, nil
}

func readIndex(entries *tar.Reader) (ix index, _ error) {
	h, err := entries.Next()
	if err != nil && !errors.Is(err, tar.ErrHeader) && !errors.Is(err, io.EOF) {
		return ix, fmt.Errorf("%w, or %w", errForeign, damaged(err))
	}
	if err != nil || h.Name != indexFile || !isPlainFile(h) || h.Size > maxSmallBytes {
		return ix, errForeign
	}
	text, err := io.ReadAll(entries)
	if err != nil {
		return ix, damaged(err)
	}
	// A newer index may differ in every other field.
	err = json.Unmarshal(text, &ix)
	switch {
	case ix.Format > format:
		return ix, fmt.Errorf("backup format %d is newer than this hub reads (%d); upgrade the hub", ix.Format, format)
	case err != nil || ix.Format < 1:
		return ix, damaged(errors.New("its index cannot be read"))
	}
	return ix, nil
}

// isPlainFile also refuses a sparse file, a few bytes of which can fill a disk.
func isPlainFile(h *tar.Header) bool {
	for name := range h.PAXRecords {
		if strings.HasPrefix(name, "GNU.sparse.") {
			return false
		}
	}
	return h.Typeflag == tar.TypeReg
}

func damaged(cause error) error {
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		return errors.New("it is truncated")
	}
	return fmt.Errorf("it is damaged: %w", cause)
}

type faultReader struct {
	io.Reader
	fault *error
}

func (r faultReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		*r.fault = err
	}
	return n, err
}

type faultWriter struct {
	io.Writer
	fault *error
}

func (w faultWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		*w.fault = err
	}
	return n, err
}
