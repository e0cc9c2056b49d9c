package agent

import (
	"errors"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// linkStore is the state as a [link.Store].
type linkStore struct{ *state }

func (s linkStore) Load() (saved link.Saved, _ error) {
	err := s.view(func(tx *stateTx) error {
		_, sequenceErr := tx.get(metaBucket, sequenceKey, &saved.Sequence)
		_, hubsErr := tx.get(metaBucket, hubsKey, &saved.Hubs)
		return errors.Join(sequenceErr, hubsErr)
	})
	if err == nil {
		err = each(s.state, statusBucket, func(status bundle.Status) { saved.Statuses = append(saved.Statuses, status) })
	}
	return saved, err
}

func (s linkStore) Entries(visit func(inbox.Entry)) error { return each(s.state, inboxBucket, visit) }

func (s linkStore) ChangeEntries(keys []inbox.Key, change func(int, *inbox.Entry) *inbox.Entry) error {
	return s.update(func(tx *stateTx) error {
		for i, k := range keys {
			var held *inbox.Entry
			if _, err := tx.get(inboxBucket, k, &held); err != nil {
				return err
			}
			if next := change(i, held); next != nil {
				if err := tx.put(inboxBucket, k, next); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

func (s linkStore) SaveStatuses(statuses []bundle.Status) error {
	return s.update(func(tx *stateTx) error {
		for _, status := range statuses {
			var stored bundle.Status
			_, _ = tx.get(statusBucket, inbox.KeyOf(status.Header), &stored) // What cannot be read is replaced.
			if stored.Sequence = status.Sequence; equality.Semantic.DeepEqual(stored, status) {
				continue // A repeat is not worth a write.
			}
			if err := tx.put(statusBucket, inbox.KeyOf(status.Header), status); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s linkStore) SaveSequence(reserved int64) error {
	return s.update(func(tx *stateTx) error { return tx.put(metaBucket, sequenceKey, reserved) })
}

func (s linkStore) SaveHubs(sources []string) error {
	return s.update(func(tx *stateTx) error { return tx.put(metaBucket, hubsKey, sources) })
}
