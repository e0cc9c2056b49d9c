// Package durable makes what was written outlast a power cut.
package durable

import (
	"errors"
	"os"
)

// Sync writes a file to its disk or, for a folder, the names in it.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
