package agent

import (
	"sync"
	"time"
)

// gatherFor is how long writes gather once they come faster than commits end. A commit costs two syncs whatever it holds.
const gatherFor = 20 * time.Millisecond

// commits lets the writes that come during one commit share the next.
type commits struct {
	mu        sync.Mutex
	waiting   []*write
	hasLeader bool
}

type write struct {
	apply func(*stateTx) error
	err   error
	// wake yields true if the write is to lead the next commit, and false once it is done.
	wake chan bool
}

// update returns once the change is durable. If it returns an error, nothing of it is stored.
func (s *state) update(change func(*stateTx) error) error {
	c, w := &s.commits, &write{apply: change, wake: make(chan bool, 1)}
	c.mu.Lock()
	c.waiting = append(c.waiting, w)
	follows := c.hasLeader
	c.hasLeader = true
	c.mu.Unlock()
	if follows {
		if leads := <-w.wake; !leads {
			return w.err
		}
		time.Sleep(gatherFor)
	}

	c.mu.Lock()
	group := c.waiting
	c.waiting = nil
	c.mu.Unlock()
	s.commit(group)
	for _, other := range group[1:] {
		other.wake <- false
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hasLeader = len(c.waiting) > 0; c.hasLeader {
		c.waiting[0].wake <- true
	}
	return w.err
}

// commit fails a write alone if that has changed nothing yet, and otherwise all, since bbolt cannot undo a part.
func (s *state) commit(group []*write) {
	err := s.transact(true, func(t *stateTx) error {
		for _, w := range group {
			before := t.changes
			if w.err = w.apply(t); w.err != nil && t.changes != before {
				return w.err
			}
		}
		if t.changes == 0 {
			return nil
		}
		var tally uint64
		if _, err := t.get(metaBucket, tallyKey, &tally); err != nil {
			return err
		}
		if err := t.put(metaBucket, tallyKey, tally+t.added); err != nil {
			return err
		}
		return explainFull(s.guard(t.tx.Commit), s.file.Name())
	})
	for _, w := range group {
		if w.err == nil {
			w.err = err
		}
	}
}
