package eventlog

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

func TestAFullDiskStoresNothingAndSaysSo(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	limits := map[string]func(*testing.T, *Log) (lift func()){
		"a file size limit": func(t *testing.T, _ *Log) func() { return testenv.LimitFileSize(t, 1<<20) },
		// SQLite reports this as it does ENOSPC.
		"no more pages": func(t *testing.T, log *Log) func() {
			limit := func(pages string) {
				tamper(t, log, `PRAGMA max_page_count = `+pages)
			}
			limit("256")
			return func() { limit("1000000") }
		},
	}
	for name, limit := range limits {
		// The larger event overflows the cache, and so fails before its commit.
		for when, size := range map[string]int{"at the commit": 100 << 10, "in a command": 20 << 20} {
			t.Run(name+" "+when, func(t *testing.T) {
				path := newPath(t)
				log := open(t, path)
				next := event("a", 1, "x")
				next.Data = bytes.Repeat([]byte("7"), size)
				lift := limit(t, log)
				for add(t, log, next) == nil {
					next.Version++
				}
				changed := log.Changed()
				require.ErrorContains(t, add(t, log, next), "disk is full")
				assert.Equal(t, changed, log.Changed(), "no reader is told of it")
				head, err := log.Verify(t.Context())
				require.NoError(t, err)
				assert.Equal(t, next.Version-1, head)

				lift()
				require.NoError(t, add(t, log, next))
				head, err = open(t, path).Verify(t.Context())
				require.NoError(t, err)
				assert.Equal(t, next.Version, head)
			})
		}
	}
}
