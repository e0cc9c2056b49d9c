package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	sampleInfo  = Info{Created: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Source: "hub", Sequence: 42}
	sampleFiles = map[string]string{KeyFile: "the key", AuthorityFile: "the authority", LogFile: "the log"}
)

func write(tb testing.TB, info Info, files map[string]string) []byte {
	tb.Helper()
	var archive bytes.Buffer
	require.NoError(tb, Write(&archive, info, Files{strings.NewReader(files[KeyFile]), strings.NewReader(files[AuthorityFile]), strings.NewReader(files[LogFile])}))
	return archive.Bytes()
}

// unpack also checks that no other name than those of a backup is ever passed on.
func unpack(tb testing.TB, archive []byte) (Info, map[string]string, error) {
	tb.Helper()
	buffers, files := map[string]*strings.Builder{}, map[string]string{}
	info, err := Read(bytes.NewReader(archive), func(name string) (io.Writer, error) {
		require.Contains(tb, fileNames, name)
		require.NotContains(tb, buffers, name)
		buffers[name] = new(strings.Builder)
		return buffers[name], nil
	})
	for name, buffer := range buffers {
		files[name] = buffer.String()
	}
	return info, files, err
}

type entry struct {
	name, content string
	kind          byte
}

func sampleEntries(tb testing.TB) []entry {
	tb.Helper()
	ix, entries := index{format, sampleInfo, map[string]summary{}}, []entry{{}}
	for _, name := range fileNames {
		ix.Files[name], _ = summarize(strings.NewReader(sampleFiles[name]))
		entries = append(entries, entry{name: name, content: sampleFiles[name]})
	}
	text, err := json.Marshal(ix)
	require.NoError(tb, err)
	entries[0] = entry{name: indexFile, content: string(text)}
	return entries
}

func tarOf(tb testing.TB, entries ...entry) []byte {
	tb.Helper()
	var plain bytes.Buffer
	w := tar.NewWriter(&plain)
	for _, e := range entries {
		require.NoError(tb, w.WriteHeader(&tar.Header{Typeflag: e.kind, Name: e.name, Size: int64(len(e.content))}))
		_, err := io.WriteString(w, e.content)
		require.NoError(tb, err)
	}
	require.NoError(tb, w.Close())
	return plain.Bytes()
}

func zip(tb testing.TB, plain []byte) []byte {
	tb.Helper()
	var zipped bytes.Buffer
	w, err := gzip.NewWriterLevel(&zipped, gzip.NoCompression)
	require.NoError(tb, err)
	_, err = w.Write(plain)
	require.NoError(tb, err)
	require.NoError(tb, w.Close())
	return zipped.Bytes()
}

func TestWhatIsWrittenIsRead(t *testing.T) {
	for _, archive := range [][]byte{write(t, sampleInfo, sampleFiles), zip(t, tarOf(t, sampleEntries(t)...))} {
		info, files, err := unpack(t, archive)
		require.NoError(t, err)
		assert.Equal(t, sampleInfo, info)
		assert.Equal(t, sampleFiles, files)
	}
}

func TestBadArchivesAreRefused(t *testing.T) {
	good := sampleEntries(t)
	with := func(at int, e entry) []byte {
		return zip(t, tarOf(t, slices.Replace(slices.Clone(good), at, at+1, e)...))
	}
	whole := write(t, sampleInfo, sampleFiles)
	for _, row := range []struct {
		name, want string
		archive    []byte
	}{
		{"empty", "not an archive", nil},
		{"not gzip", "not an archive", []byte("SQLite format 3")},
		{"not tar", "not an archive", zip(t, bytes.Repeat([]byte("text "), 500))},
		{"a copy of a data directory", "not an archive", zip(t, tarOf(t, good[1:]...))},
		{"newer", "format 2 is newer", with(0, entry{name: indexFile, content: `{"files":[],"format":2}`})},
		{"without a format", "index cannot be read", with(0, entry{name: indexFile, content: `{}`})},
		{"a path that climbs", `unsafe entry "../hub.key"`, with(1, entry{name: "../hub.key", content: "the key"})},
		{"an absolute path", `unsafe entry "/hub.key"`, with(1, entry{name: "/hub.key", content: "the key"})},
		{"a link", `unsafe entry "hub.key"`, with(1, entry{name: KeyFile, kind: tar.TypeSymlink})},
		{"an entry twice", `unsafe entry "hub.key"`, with(2, good[1])},
		{"other content", "hub.db fails its checksum", with(3, entry{name: LogFile, content: "the fog"})},
		{"more content", "hub.db has the wrong size", with(3, entry{name: LogFile, content: "the logs"})},
		{"a missing file", "it lacks hub.db", zip(t, tarOf(t, good[:3]...))},
		{"without its last byte", "truncated", whole[:len(whole)-1]},
		{"with something after it", "damaged", append(slices.Clone(whole), "and something else"...)},
	} {
		t.Run(row.name, func(t *testing.T) {
			_, _, err := unpack(t, row.archive)
			assert.ErrorContains(t, err, row.want)
		})
	}
}

func TestNoCutOrFlippedBitChangesWhatIsRead(t *testing.T) {
	whole := write(t, sampleInfo, sampleFiles)
	for at := range whole {
		_, err := Verify(bytes.NewReader(whole[:at]))
		require.Error(t, err, "cut at %d", at)

		flipped := slices.Clone(whole)
		flipped[at] ^= 1 << (at % 8)
		if info, files, err := unpack(t, flipped); err == nil { // gzip's header has bytes that mean nothing.
			require.Equal(t, sampleInfo, info, "flipped at %d", at)
			require.Equal(t, sampleFiles, files, "flipped at %d", at)
		}
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, syscall.ENOSPC }

func TestAFaultElsewhereIsNotBlamedOnTheArchive(t *testing.T) {
	_, err := Verify(iotest.ErrReader(syscall.EIO))
	assert.Equal(t, syscall.EIO, err)
	_, err = Read(bytes.NewReader(write(t, sampleInfo, sampleFiles)), func(string) (io.Writer, error) { return fullDisk{}, nil })
	assert.Equal(t, syscall.ENOSPC, err)
}

// Each input is also tried inside gzip, whose checksum would otherwise stop nearly all of them.
func FuzzRead(f *testing.F) {
	good := sampleEntries(f)
	f.Add(write(f, sampleInfo, sampleFiles))
	f.Add(tarOf(f, good...))
	f.Add(tarOf(f, good[0], good[3], good[2], good[1]))
	f.Add(tarOf(f, good[0], entry{name: strings.Repeat("../", 60) + KeyFile}))
	f.Add(tarOf(f, good[0], entry{name: LogFile, kind: tar.TypeSymlink}))
	f.Add(tarOf(f, entry{name: indexFile, content: `{"format":2}`}))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, archive := range [][]byte{data, zip(t, data)} {
			info, files, err := unpack(t, archive)
			if err != nil {
				continue
			}
			require.ElementsMatch(t, fileNames, slices.Collect(maps.Keys(files)))
			info.Created = sampleInfo.Created // Go reads some times that it will not write.
			infoAgain, filesAgain, err := unpack(t, write(t, info, files))
			require.NoError(t, err)
			require.Equal(t, info, infoAgain)
			require.Equal(t, files, filesAgain)
		}
	})
}
