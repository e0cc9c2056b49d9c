// Package storetest gives tests a store on a real log.
package storetest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/test/fixture"
)

// Admin is the author of a test's changes.
var Admin = store.Request{Actor: "admin"}

// Store is a store in which fixture.Cluster exists.
type Store struct {
	*store.Store
	Log *eventlog.Log
	tb  testing.TB
}

// Key is that of every store here.
var Key = []byte("key")

// Open returns the store in a file, as it is. It lasts as long as the test.
func Open(tb testing.TB, path string) Store {
	tb.Helper()
	log, err := eventlog.OpenSQLite(tb.Context(), path)
	require.NoError(tb, err)
	tb.Cleanup(func() { assert.NoError(tb, log.Close()) })
	return On(tb, log)
}

// On returns the store in a log that is open.
func On(tb testing.TB, log *eventlog.Log) Store {
	tb.Helper()
	s, err := store.Open(tb.Context(), log, Key, fixture.Source)
	require.NoError(tb, err)
	return Store{s, log, tb}
}

// New returns a fresh store.
func New(tb testing.TB) Store {
	tb.Helper()
	s := Open(tb, filepath.Join(tb.TempDir(), "hub.db"))
	cluster := &v1alpha1.Cluster{}
	cluster.Name = fixture.Cluster
	_, err := s.CreateCluster(tb.Context(), Admin, cluster)
	require.NoError(tb, err)
	return s
}

// Put creates or updates a bundle of one ConfigMap.
func (s Store) Put(name, options, value string) {
	s.tb.Helper()
	write := s.UpdateBundle
	if _, err := s.GetBundle(s.tb.Context(), fixture.Cluster, name); err != nil {
		write = s.CreateBundle
	}
	_, err := write(s.tb.Context(), Admin, fixture.ManifestWork(fixture.Cluster, name, fixture.Work(options, fixture.ConfigMap("shop", "a", value))))
	require.NoError(s.tb, err)
}

// Delete starts the delete of a bundle.
func (s Store) Delete(name string) {
	s.tb.Helper()
	_, err := s.DeleteBundle(s.tb.Context(), Admin, fixture.Cluster, name, store.Preconditions{})
	require.NoError(s.tb, err)
}

// Due returns the version of a bundle that is to be sent, or 0.
func (s Store) Due(name string) int32 {
	s.tb.Helper()
	spec, _, err := s.DueSpec(s.tb.Context(), fixture.Cluster, name)
	require.NoError(s.tb, err)
	if spec == nil {
		return 0
	}
	return spec.Version
}

// Events returns the whole log.
func (s Store) Events() (events []eventlog.Event) {
	s.tb.Helper()
	require.NoError(s.tb, s.Log.View(s.tb.Context(), func(r eventlog.Reader) (err error) {
		events, err = r.Events(0, 1<<20)
		return err
	}))
	return events
}
