package recording

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Create returns stdout for "-", and otherwise a new file that only its owner can read. It replaces
// none, since a recording cannot be made again. Closing removes a file that is still empty.
func Create(path string, stdout io.Writer) (io.WriteCloser, error) {
	if path == "-" {
		return keptOpen{stdout}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists; remove it or name another file", path)
	} else if err != nil {
		return nil, err
	}
	return newFile{file}, nil
}

type keptOpen struct{ io.Writer }

func (keptOpen) Close() error { return nil }

type newFile struct{ *os.File }

func (f newFile) Close() error {
	if info, err := f.Stat(); err == nil && info.Size() == 0 {
		_ = os.Remove(f.Name())
	}
	return f.File.Close()
}
