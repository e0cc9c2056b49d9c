package store

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/redact"
)

// Erase puts marks in place of the values that a Secret has had and no longer has, in one transaction, and then clears them out of
// the database's files. If only that fails, the erasure stands, and the next one or the next start finishes it.
func (s *Store) Erase(ctx context.Context, r Request, want v1alpha1.Erase) (v1alpha1.Erased, error) {
	if want.Namespace == "" || want.Name == "" {
		return v1alpha1.Erased{}, apierrors.NewBadRequest("name the Secret and its namespace")
	}
	found := newSearch(redact.Name{Namespace: want.Namespace, Name: want.Name}, want.Cluster)
	// The search reads the whole log. Writes wait only for what has been added meanwhile.
	result, err := read(ctx, s, func(v view) (v1alpha1.Erased, error) {
		result, _, _, err := found.conclude(v)
		return result, err
	})
	if err != nil || r.DryRun {
		return result, err
	}
	if result, err = write(ctx, s, r, func(tx *Tx) (v1alpha1.Erased, error) { return tx.erase(found) }); err != nil {
		return v1alpha1.Erased{}, err
	}
	s.opened.clear()
	if err := s.purge(ctx); err != nil {
		return result, apierrors.NewInternalError(fmt.Errorf("the values are erased from the log, but may still be in its files: %w; %s, and run this again", err, purgeAdvice))
	}
	return result, nil
}

func (s *search) conclude(v view) (result v1alpha1.Erased, streams []string, remnants map[string][]byte, _ error) {
	if err := s.catchUp(v); err != nil {
		return result, nil, nil, err
	}
	p, err := s.plan(v)
	if err != nil {
		return result, nil, nil, err
	} else if !p.isKnown {
		return result, nil, nil, s.errUnknown()
	}
	remnants, err = p.remnants(v)
	streams, result.Erased = p.affected()
	result.Kept = p.kept
	return result, streams, remnants, err
}

func (s *search) errUnknown() error {
	if s.cluster != "" {
		return notFound("the log has no Secret %.320q on cluster %.64q; check the names, or leave the cluster out", s.secret, s.cluster)
	}
	return notFound(`the log has no Secret %.320q; check its name, and give the namespace "default" if its manifest has none`, s.secret)
}

func (t *Tx) erase(s *search) (v1alpha1.Erased, error) {
	result, streams, remnants, err := s.conclude(t.view)
	if err != nil || len(remnants) == 0 {
		return result, err
	}
	if err := t.appendToHub(HubErased, Erasure{s.secret.String(), streams}); err != nil {
		return result, err
	}
	if result.Sequence, err = t.reader.Head(); err != nil {
		return result, err
	}
	for hash, content := range remnants {
		blob, err := t.key.sealRemnant(remnant{hash, result.Sequence, content})
		if err == nil {
			err = errors.Join(t.log.RemoveBlob(hash), t.log.PutBlob(blob))
		}
		if err != nil {
			return result, err
		}
	}
	return result, t.owePurge(eventlog.OnlyBlobs)
}
