package agent

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// updateTogether has the changes wait behind another, and so share one commit.
func updateTogether(t *testing.T, s *state, changes ...func(*stateTx) error) []error {
	t.Helper()
	var running sync.WaitGroup
	began, release, errs := make(chan struct{}), make(chan struct{}), make([]error, len(changes))
	running.Go(func() {
		assert.NoError(t, s.update(func(*stateTx) error {
			close(began)
			<-release
			return nil
		}))
	})
	testenv.Receive(t, began)
	for i, change := range changes {
		running.Go(func() { errs[i] = s.update(change) })
	}
	testenv.Eventually(t, func(c *assert.CollectT) {
		s.commits.mu.Lock()
		defer s.commits.mu.Unlock()
		assert.Len(c, s.commits.waiting, len(changes))
	})
	close(release)
	running.Wait()
	return errs
}

func TestAWriteIsStoredIfAndOnlyIfItSaysSo(t *testing.T) {
	dir, fault := t.TempDir(), errors.New("fault")
	s, _, err := openState(dir, "edge1", "hub:1")
	require.NoError(t, err)
	commits := map[int]bool{}
	put := func(i int, result error) func(*stateTx) error {
		return func(tx *stateTx) error {
			commits[tx.tx.ID()] = true
			return errors.Join(tx.put(memoryBucket, key(fmt.Sprint(i)), i), result)
		}
	}

	assert.Equal(t, []error{nil, fault, nil}, updateTogether(t, s, put(1, nil), func(*stateTx) error { return fault }, put(2, nil)))
	assert.Len(t, commits, 1)
	for _, err := range updateTogether(t, s, put(3, nil), put(4, fault), put(5, nil)) {
		require.ErrorIs(t, err, fault)
	}
	s.dropPages()
	require.NoError(t, s.db.Close())

	s, _, err = openState(dir, "edge1", "hub:1")
	require.NoError(t, err)
	defer s.db.Close()
	require.NoError(t, s.setAside, "the tally is right")
	var stored []int
	require.NoError(t, each(s, memoryBucket, func(i int) { stored = append(stored, i) }))
	assert.Equal(t, []int{1, 2}, stored)
}
