package journal

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	dirName = "journal"
	keyName = "key"
	suffix  = ".jsonl"
	// A rotation drops one of this many parts of the journal.
	parts = 4
)

// files are numbered, since the clock of an edge machine may be anywhere.
type files struct {
	dir      string
	maxBytes int64

	open   *os.File
	number int
	size   int64
}

func (f *files) fileBytes() int64 { return f.maxBytes / parts }

func (f *files) hasRoom(n int) bool { return f.size+int64(n) <= f.fileBytes() }

func pathOf(dir string, number int) string {
	return filepath.Join(dir, fmt.Sprintf("%08d%s", number, suffix))
}

// numbersIn lists the files, oldest first.
func numbersIn(dir string) (numbers []int, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if n, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), suffix)); err == nil && pathOf(dir, n) == filepath.Join(dir, entry.Name()) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// resume goes on in the newest file, after its last whole line.
func (f *files) resume() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	numbers, err := numbersIn(f.dir)
	if err != nil {
		return err
	}
	return f.use(slices.Max(append(numbers, 1)))
}

func (f *files) rotate() error {
	f.close()
	return f.use(f.number + 1)
}

func (f *files) use(number int) (err error) {
	if f.open, err = os.OpenFile(pathOf(f.dir, number), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	f.number = number
	if f.size, err = wholeLines(f.open); err != nil {
		return err
	}
	return errors.Join(f.open.Truncate(f.size), f.prune())
}

// prune keeps the newest files that leave room for the open one to fill.
func (f *files) prune() error {
	numbers, err := numbersIn(f.dir)
	total := f.fileBytes()
	for _, n := range slices.Backward(numbers) {
		if info, statErr := os.Stat(pathOf(f.dir, n)); statErr == nil && n < f.number {
			if total += info.Size(); total > f.maxBytes {
				err = errors.Join(err, os.Remove(pathOf(f.dir, n)))
			}
		}
	}
	return err
}

// append leaves no part of a text that does not fit on the disk.
func (f *files) append(text []byte) error {
	if _, err := f.open.Write(text); err != nil {
		_ = f.open.Truncate(f.size) // Or else resume cuts the torn line off.
		return err
	}
	f.size += int64(len(text))
	return nil
}

func (f *files) close() {
	if f.open != nil {
		_ = f.open.Close()
		f.open = nil
	}
}

// wholeLines returns the length of a file up to its last newline.
func wholeLines(file *os.File) (int64, error) {
	info, err := file.Stat()
	if err != nil {
		return 0, err
	}
	block := make([]byte, 32<<10)
	for end := info.Size(); end > 0; end -= int64(len(block)) {
		start := max(end-int64(len(block)), 0)
		n, err := file.ReadAt(block[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:n], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
	}
	return 0, nil
}

// loadKey returns the key that gives a value the same token in every file. One that a crash has cut short is replaced.
func loadKey(dir string) ([]byte, error) {
	path, fresh := filepath.Join(dir, keyName), []byte(rand.Text())
	if key, err := os.ReadFile(path); err == nil && len(key) == len(fresh) && bytes.IndexByte(key, 0) < 0 {
		return key, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	return fresh, os.WriteFile(path, fresh, 0o600)
}

// Snapshot is the journal in a state directory as it was when it was opened. The agent may be running.
type Snapshot struct{ files []*os.File }

// Open opens every file at once, so that a rotation takes none away.
func Open(stateDir string) (*Snapshot, error) {
	dir, s := filepath.Join(stateDir, dirName), &Snapshot{}
	numbers, err := numbersIn(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, n := range numbers {
		if file, err := os.Open(pathOf(dir, n)); err == nil {
			s.files = append(s.files, file)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, s.Close())
		}
	}
	if len(s.files) == 0 {
		return nil, fmt.Errorf("%s has no journal; is it an agent's --state-dir, and is that agent's --journal-size above 0?", stateDir)
	}
	return s, nil
}

// WriteTo writes the whole lines, oldest first.
func (s *Snapshot) WriteTo(w io.Writer) (written int64, _ error) {
	for _, file := range s.files {
		size, err := wholeLines(file)
		if err == nil {
			size, err = io.Copy(w, io.NewSectionReader(file, 0, size))
		}
		if written += size; err != nil {
			return written, err
		}
	}
	return written, nil
}

// Close closes the files.
func (s *Snapshot) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
