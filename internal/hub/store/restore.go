package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	// A restore skips at least minSkip numbers, more than the hub can have issued since its backup.
	minSkip    = 1 << 32
	skipJitter = 1 << 36
	// maxRestart leaves 2^52 numbers that JSON clients still read exactly.
	maxRestart = 1 << 52
)

// Restoration says which backup a log goes on from.
type Restoration struct {
	// Sequence is the backup's last. No number between it and this event was issued by this log.
	Sequence int64     `json:"sequence"`
	Created  time.Time `json:"created"`
}

// SequenceAfterRestore returns where a log that ends at head goes on. The clock in
// microseconds outruns any hub, so a later restore of the same backup starts above all that
// an earlier one issued. Where the clock is not far enough ahead, chance keeps them apart.
func SequenceAfterRestore(head int64, now time.Time) (int64, error) {
	if head >= maxRestart-minSkip-skipJitter {
		return 0, fmt.Errorf("the log's sequence number %d is too high to go on from", head)
	}
	if clock := now.UnixMicro(); clock >= head+minSkip && clock < maxRestart {
		return clock, nil
	}
	return head + minSkip + rand.Int64N(skipJitter), nil
}

// RecordRestore appends the event that marks a restore from a backup, which ended at a sequence number.
func (s *Store) RecordRestore(ctx context.Context, sequence int64, created time.Time) error {
	return s.Transact(ctx, Request{Actor: "hub:restore"}, func(tx *Tx) error {
		return tx.appendToHub(HubRestored, Restoration{sequence, created})
	})
}
