package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// defaultSource is the source ID of a new hub that is given none.
const defaultSource = "hub"

// ErrWrongKey means that the log was written with another key.
var ErrWrongKey = errors.New("the key does not belong to this event log")

// Open takes charge of a log. The first event fixes the hub's key and source ID,
// since every digest and resource ID derives from them. An empty source means
// the one that the log has.
func Open(ctx context.Context, log Log, key []byte, source string) (*Store, error) {
	s := newStore(log, key)
	identity, err := write(ctx, s, Request{Actor: "hub"}, func(tx *Tx) (hubIdentity, error) {
		identity := hubIdentity{Source: cmp.Or(source, defaultSource), KeyID: s.key.id}
		first, err := tx.lastOfHub(HubInitialized, &identity)
		if err != nil || first.Seq != 0 {
			return identity, err
		}
		if head, err := tx.reader.Head(); err != nil || head > 0 {
			return identity, cmp.Or(err, errors.New("the first event is missing"+restoreAdvice))
		}
		_, err = tx.append(hubStream, 1, HubInitialized, identity)
		return identity, errors.Join(err, tx.save(metaTable, projectionsKey, projectionsVersion), tx.save(metaTable, sealedKey, true))
	})
	switch {
	case err != nil:
		return nil, err
	case identity.KeyID != s.key.id:
		return nil, ErrWrongKey
	case source != "" && source != identity.Source:
		return nil, fmt.Errorf("this hub's source ID is %q and cannot become %q: its agents know their bundles by it", identity.Source, source)
	}
	s.source = identity.Source
	if err := s.upgrade(ctx); err != nil {
		return nil, fmt.Errorf("upgrade the event log: %w", err)
	}
	if err := s.sealAll(ctx); err != nil {
		return nil, fmt.Errorf("encrypt the event log: %w; the next start goes on with that", err)
	}
	if err := s.purge(ctx); err != nil {
		return nil, fmt.Errorf("%w; %s, and start again", err, purgeAdvice)
	}
	return s, nil
}

// Inspect returns a store that is fit only for [Store.Verify]. It writes nothing, and takes a damaged log too.
func Inspect(ctx context.Context, log Log, key []byte) (*Store, error) {
	s := newStore(log, key)
	var identity hubIdentity
	first, err := read(ctx, s, func(v view) (eventlog.Event, error) { return v.lastOfHub(HubInitialized, &identity) })
	if err == nil && first.Seq != 0 && identity.KeyID != s.key.id {
		return nil, ErrWrongKey
	}
	return s, nil
}

// projectionsVersion takes a row that cannot be read for that of format 1, which has everything folded afresh.
func (v view) projectionsVersion() (int, error) {
	version, err := load[int](v, metaTable, projectionsKey)
	if errors.Is(err, errUnreadable) {
		return 0, nil
	}
	return version, err
}

// The projections of a format 1 log have no version.
const (
	projectionsKey     = "projections"
	projectionsVersion = 4
	// uncountedVersion lacks only the count of unhealthy bundles.
	uncountedVersion = 3
)

// upgrade brings the projections of an earlier release up to date. After a crash it starts again.
func (s *Store) upgrade(ctx context.Context) error {
	version, err := read(ctx, s, view.projectionsVersion)
	if err != nil || version == projectionsVersion {
		return err
	}
	// A fold of a long log takes minutes, and HubUpgraded would suspend a retention that was already in force.
	afresh := version != uncountedVersion
	if afresh {
		// The projections of format 2 serve as they are, and a damaged old event did not keep that hub from running.
		if _, err := s.refold(ctx); err != nil && (version != 2 || !errors.Is(err, errDamaged)) {
			return err
		}
	}
	return s.Transact(ctx, Request{Actor: "hub"}, func(tx *Tx) error {
		if afresh {
			if err := tx.appendToHub(HubUpgraded, struct{}{}); err != nil {
				return err
			}
		}
		return errors.Join(tx.countUnhealthy(), tx.save(metaTable, projectionsKey, projectionsVersion))
	})
}
