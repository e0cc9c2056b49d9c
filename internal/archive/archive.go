// Package archive is the format of a hub's backup: a gzipped tar of an index and the
// files that the index lists. It checks that an archive is whole, not what its files mean.
package archive

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"time"
)

// format covers the index and the set of files. The log has a format of its own.
const format = 1

const indexFile = "spokewire-backup.json"

// The files of a backup, named as in a data directory.
const (
	KeyFile       = "hub.key"
	AuthorityFile = "ca.pem"
	LogFile       = "hub.db"
)

var fileNames = []string{KeyFile, AuthorityFile, LogFile}

// Info describes a backup.
type Info struct {
	Created time.Time `json:"created"`
	// Source is the hub's source ID, and Sequence the number of the log's last event.
	Source   string `json:"source"`
	Sequence int64  `json:"sequence"`
}

// index is the first entry.
type index struct {
	Format int `json:"format"`
	Info
	Files map[string]summary `json:"files"`
}

type summary struct {
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
}

func summarize(r io.Reader) (summary, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return summary{size, hex.EncodeToString(hash.Sum(nil))}, err
}

// Files is the content of a backup.
type Files struct{ Key, Authority, Log io.ReadSeeker }

// Write writes an archive. It writes nothing until it has read every file once.
func Write(w io.Writer, info Info, files Files) error {
	contents := map[string]io.ReadSeeker{KeyFile: files.Key, AuthorityFile: files.Authority, LogFile: files.Log}
	ix := index{format, info, map[string]summary{}}
	for name, content := range contents {
		var err error
		if ix.Files[name], err = summarize(content); err == nil {
			_, err = content.Seek(0, io.SeekStart)
		}
		if err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(ix, "", "  ")
	if err != nil {
		return err
	}

	zipped := gzip.NewWriter(w)
	entries := tar.NewWriter(zipped)
	begin := func(name string, size int64) error {
		return entries.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Size: size, Mode: 0o600, ModTime: info.Created})
	}
	if err = begin(indexFile, int64(len(text))); err == nil {
		_, err = entries.Write(text)
	}
	for _, name := range fileNames {
		if err == nil {
			err = begin(name, ix.Files[name].Size)
		}
		if err == nil {
			_, err = io.Copy(entries, contents[name])
		}
	}
	if err != nil {
		return err // With no end, it cannot pass for whole.
	}
	return errors.Join(entries.Close(), zipped.Close())
}
