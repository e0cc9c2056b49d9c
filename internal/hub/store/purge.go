package store

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// purgeKey is in metaTable from the commit that drops a value until the files are rid of it, so a crash between the two loses nothing.
const purgeKey = "purge"

const purgeAdvice = "make room for two more copies of the log, or let a backup finish"

type owedPurge struct {
	Extent eventlog.Extent `json:"extent"`
	// ID keeps a purge that began earlier from settling this one.
	ID string `json:"id"`
}

// owedPurge takes a row that cannot be read for the worst.
func (v view) owedPurge() (owedPurge, error) {
	owed, err := load[owedPurge](v, metaTable, purgeKey)
	if errors.Is(err, errUnreadable) {
		return owedPurge{Extent: eventlog.Everything}, nil
	}
	return owed, err
}

func (t *Tx) owePurge(extent eventlog.Extent) error {
	owed, err := t.owedPurge()
	if err != nil {
		return err
	} else if owed.Extent == eventlog.Everything {
		extent = owed.Extent
	}
	return t.save(metaTable, purgeKey, owedPurge{extent, string(uuid.NewUUID())})
}

// purge does nothing unless one is owed.
func (s *Store) purge(ctx context.Context) error {
	owed, err := read(ctx, s, view.owedPurge)
	if err != nil || owed == (owedPurge{}) {
		return err
	}
	if err := s.log.Purge(ctx, owed.Extent); err != nil {
		return err
	}
	return s.Transact(ctx, Request{}, func(tx *Tx) error {
		if now, err := tx.owedPurge(); err != nil || now != owed {
			return err
		}
		return tx.log.Delete(metaTable, purgeKey)
	})
}
