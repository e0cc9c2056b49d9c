package agent

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/testenv"
)

// sampleState is a file with branches, overflow, free pages and inline buckets.
type sampleState struct {
	file     []byte
	pageSize int
	values   map[string]map[key]string
}

func newSampleState(t *testing.T, seed uint64) sampleState {
	t.Helper()
	dir, random := t.TempDir(), rand.New(rand.NewPCG(seed, 0))
	s := mustOpenState(t, dir, "first:1")
	sample := sampleState{pageSize: int(s.pageSize), values: map[string]map[key]string{inboxBucket: {}, statusBucket: {}, finishedBucket: {}}}
	for round := range 6 {
		require.NoError(t, s.update(func(tx *stateTx) error {
			for range 40 {
				k := hubsBundle(fmt.Sprint("bundle-", random.IntN(60)))
				if random.IntN(3) == 0 {
					delete(sample.values[inboxBucket], k)
					require.NoError(t, tx.delete(inboxBucket, k))
					continue
				}
				sample.values[inboxBucket][k] = fmt.Sprint(round, strings.Repeat("x", random.IntN(400)+6000*(random.IntN(20)/19)))
				require.NoError(t, tx.put(inboxBucket, k, sample.values[inboxBucket][k]))
			}
			k := hubsBundle(fmt.Sprint("status-", round))
			sample.values[statusBucket][k] = "reported"
			return tx.put(statusBucket, k, "reported")
		}))
	}
	var used int64
	require.NoError(t, s.db.View(func(tx *bolt.Tx) error { used = tx.Size(); return nil }))
	require.NoError(t, s.db.Close())
	sample.file = readStateFile(t, dir)[:used]
	return sample
}

func mustOpenState(t *testing.T, dir, hub string) *state {
	t.Helper()
	s, _, err := openState(dir, "edge1", hub)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.db.Close()) })
	return s
}

func readStateFile(t *testing.T, dir string) []byte {
	t.Helper()
	file, err := os.ReadFile(filepath.Join(dir, stateFile))
	require.NoError(t, err)
	return file
}

func stateDirWith(t *testing.T, file []byte) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, stateFile), file, 0o600))
	return dir
}

func valuesOf(s *state) (map[string]map[key]string, error) {
	values := map[string]map[key]string{inboxBucket: {}, statusBucket: {}, finishedBucket: {}}
	return values, s.view(func(tx *stateTx) error {
		for bucket := range values {
			keys, err := tx.keys(bucket)
			if err != nil {
				return err
			}
			for _, k := range keys {
				var value string
				if _, err := tx.get(bucket, k, &value); err != nil {
					return err
				}
				values[bucket][k] = value
			}
		}
		return nil
	})
}

// openDamaged requires that a file is either read as it was written, or set aside whole.
func (sample sampleState) openDamaged(t *testing.T, file []byte) (setAside bool, hub string) {
	t.Helper()
	dir := stateDirWith(t, file)
	s, hub, err := openState(dir, "edge1", "second:2")
	require.NoError(t, err)
	values, err := valuesOf(s)
	require.NoError(t, err)
	if s.setAside == nil {
		require.Equal(t, sample.values, values)
		require.Equal(t, "first:1", hub)
	} else {
		aside := filepath.Join(dir, asidePrefix+"1")
		require.ErrorIs(t, s.setAside, errDamaged)
		require.ErrorContains(t, s.setAside, aside)
		kept, err := os.ReadFile(aside)
		require.NoError(t, err)
		require.True(t, bytes.Equal(file, kept), "the damaged file is kept as it was")
		require.Empty(t, values[inboxBucket])
		require.Contains(t, []string{"first:1", "second:2"}, hub)
	}

	require.NoError(t, s.update(func(tx *stateTx) error { return tx.put(inboxBucket, "new", strings.Repeat("y", 9000)) }))
	require.NoError(t, s.db.Close())
	found, err := verifyState(filepath.Join(dir, stateFile))
	require.NoError(t, err)
	require.NoError(t, found.damage, "a write leaves the file sound")
	return s.setAside != nil, hub
}

// flipEvery flips a bit at an offset from each copy of some text, stale ones included.
func flipEvery(t *testing.T, file []byte, text string, offset int) []byte {
	t.Helper()
	require.True(t, bytes.Contains(file, []byte(text)), "no %q in the file", text)
	flipped := []byte(text)
	flipped[offset] ^= 1
	return bytes.ReplaceAll(file, []byte(text), flipped)
}

func TestADamagedStateIsSetAside(t *testing.T) {
	sample := newSampleState(t, 1)
	size := sample.pageSize
	edit := func(change func(file []byte)) []byte {
		file := bytes.Clone(sample.file)
		change(file)
		return file
	}
	everyPage := func(flags uint16, change func(page []byte)) []byte {
		return edit(func(file []byte) {
			for id := 2; id < len(file)/size; id++ {
				if h := headerOf(file[id*size:]); h.ID == uint64(id) && h.Flags == flags {
					change(file[id*size:])
				}
			}
		})
	}
	for _, row := range []struct {
		name     string
		file     []byte
		keepsHub bool
	}{
		{"empty", nil, false},
		{"zeroed", make([]byte, len(sample.file)), false},
		{"garbage", bytes.Repeat([]byte("garbage\n"), 5000), false},
		{"cut to its header", sample.file[:2*size], false},
		{"without its last page", sample.file[:len(sample.file)-size], true},
		{"without a header", edit(func(file []byte) { clear(file[:2*size]) }), true},
		{"without one meta page", edit(func(file []byte) { clear(file[:size]) }), true},
		{"without the other", edit(func(file []byte) { clear(file[size : 2*size]) }), true},
		{"with one meta page twice", edit(func(file []byte) { copy(file[:size], file[size:]) }), true},
		{"a bit in a value", flipEvery(t, sample.file, `"reported"`, 3), true},
		{"a bit in a key", flipEvery(t, sample.file, "status-5", 7), true},
		{"a bit in a bucket's name", flipEvery(t, sample.file, inboxBucket, 4), true},
		{"a bit in the cluster", flipEvery(t, sample.file, "edge1", 4), true},
		{"a bit in the hub", flipEvery(t, sample.file, "first:1", 6), false},
		{"a bit that makes the format look newer", flipEvery(t, sample.file, "format2", 6), true},
		{"a branch that leads to itself", everyPage(branchPage, func(page []byte) { copy(page[pageHeaderBytes+8:], page[:8]) }), true},
		{"leaves that lost their count", everyPage(leafPage, func(page []byte) { clear(page[10:12]) }), true},
		{"a free page that is in use", everyPage(freelistPage, func(page []byte) { binary.NativeEndian.PutUint64(page[pageHeaderBytes:], 1) }), true},
	} {
		t.Run(row.name, func(t *testing.T) {
			setAside, hub := sample.openDamaged(t, row.file)
			assert.True(t, setAside)
			assert.Equal(t, row.keepsHub, hub == "first:1")
		})
	}
}

func TestNoCorruptionIsActedOn(t *testing.T) {
	const files, casesEach = 4, 60
	setAside := 0
	for seed := range uint64(files) {
		sample := newSampleState(t, seed)
		refused, _ := sample.openDamaged(t, sample.file)
		require.False(t, refused, "seed %d: a sound file was set aside", seed)
		for n := range uint64(casesEach) {
			t.Run(fmt.Sprintf("seed %d case %d", seed, n), func(t *testing.T) {
				if aside, _ := sample.openDamaged(t, sample.corrupt(rand.New(rand.NewPCG(seed, n)))); aside {
					setAside++
				}
			})
		}
	}
	t.Logf("%d of %d were set aside; the others were hit where nothing is stored", setAside, files*casesEach)
	assert.Greater(t, setAside, files*casesEach/4)
}

func (sample sampleState) corrupt(random *rand.Rand) []byte {
	file := bytes.Clone(sample.file)
	anyPage := func() []byte {
		return file[random.IntN(len(file)/sample.pageSize)*sample.pageSize:][:sample.pageSize]
	}
	switch page := anyPage(); random.IntN(7) {
	case 0:
		return file[:random.IntN(len(file))]
	case 1:
		clear(page)
	case 2:
		copy(page, anyPage())
	case 3: // A write that was lost, and left what another page once had.
		copy(page[8:], anyPage()[8:])
	case 4:
		for i := range page[:random.IntN(len(page))] {
			page[i] = byte(random.Uint32())
		}
	case 5:
		page[random.IntN(80)] ^= 1 << random.IntN(8)
	default:
		page[random.IntN(len(page))] ^= 1 << random.IntN(8)
	}
	return file
}

func TestAMissingValueIsDamage(t *testing.T) {
	sample := newSampleState(t, 1)
	dir := stateDirWith(t, sample.file)
	editRaw(t, dir, func(tx *bolt.Tx) error {
		return tx.Bucket([]byte(statusBucket)).Delete([]byte(hubsBundle("status-0")))
	})
	assert.ErrorContains(t, mustOpenState(t, dir, "first:1").setAside, "a value is missing")
}

func editRaw(t *testing.T, dir string, edit func(*bolt.Tx) error) {
	t.Helper()
	db, err := bolt.Open(filepath.Join(dir, stateFile), 0o600, nil)
	require.NoError(t, err)
	require.NoError(t, db.Update(edit))
	require.NoError(t, db.Close())
}

func TestOnlyTheLastDamagedFilesAreKept(t *testing.T) {
	dir := t.TempDir()
	for range 11 {
		require.NoError(t, os.WriteFile(filepath.Join(dir, stateFile), []byte("garbage"), 0o600))
		require.NoError(t, mustOpenState(t, dir, "hub:1").db.Close())
	}
	assert.ElementsMatch(t, []string{stateFile, openingFile, asidePrefix + "9", asidePrefix + "10", asidePrefix + "11"}, testenv.NamesIn(t, dir))
	assert.NoError(t, mustOpenState(t, dir, "hub:1").setAside)
}

func TestDamageWhileRunningStopsEverything(t *testing.T) {
	sample := newSampleState(t, 1)
	size, last := sample.pageSize, hubsBundle("status-5")
	for name, file := range map[string][]byte{
		"a bit in a value":  flipEvery(t, sample.file, `"reported"`, 3),
		"a bit in a key":    flipEvery(t, sample.file, "status-5", 0),
		"zeroed pages":      append(bytes.Clone(sample.file[:2*size]), make([]byte, len(sample.file)-2*size)...),
		"zeroed":            make([]byte, len(sample.file)),
		"cut to its header": sample.file[:2*size],
		"emptied":           nil,
	} {
		for access, touch := range map[string]func(*state) error{
			"each": func(s *state) error { return each(s, statusBucket, func(string) {}) },
			"put": func(s *state) error {
				return s.update(func(tx *stateTx) error { return tx.put(statusBucket, last, "new") })
			},
			"a get whose error is ignored": func(s *state) error {
				return s.view(func(tx *stateTx) error {
					_, _ = tx.get(statusBucket, last, new(string))
					return nil
				})
			},
		} {
			t.Run(name+"/"+access, func(t *testing.T) {
				dir := stateDirWith(t, sample.file)
				s := mustOpenState(t, dir, "first:1")
				require.NoError(t, os.WriteFile(filepath.Join(dir, stateFile), file, 0o600))

				require.ErrorIs(t, touch(s), errDamaged)
				select {
				case <-s.damaged:
				default:
					t.Error("the channel is still open")
				}
				require.ErrorIs(t, s.update(func(tx *stateTx) error { return tx.put(finishedBucket, "other", 1) }), errDamaged)
				require.NoError(t, s.db.Close())
				assert.ErrorIs(t, mustOpenState(t, dir, "first:1").setAside, errDamaged)
			})
		}
	}
}

func TestABugOrAClosedFileIsNotDamage(t *testing.T) {
	s := mustOpenState(t, t.TempDir(), "hub:1")
	assert.Panics(t, func() { _ = s.update(func(*stateTx) error { panic("a bug") }) })
	require.Error(t, s.view(func(tx *stateTx) error {
		_, err := tx.get(metaBucket, clusterKey, new(int))
		return err
	}))
	require.NoError(t, s.db.Close())
	require.ErrorContains(t, s.view(func(*stateTx) error { return nil }), "not open")
	assert.NoError(t, s.knownDamage())
}

func hubsBundle(id string) key { return inbox.KeyOf(bundle.Header{Source: "hub", ID: id}) }
