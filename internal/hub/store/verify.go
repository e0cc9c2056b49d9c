package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
)

// maxFaults bounds each list of an audit. Its counts go on.
const maxFaults = 100

var knownTypes = slices.Concat(objectTypes, hubTypes, setTypes, userTypes, tokenTypes, []string{KeysChanged})

// Verify checks every event and manifest, that none is missing, and that each projection is a fold of the events.
// It reads one snapshot, and writes go on meanwhile.
func (s *Store) Verify(ctx context.Context) (v1alpha1.Audit, error) {
	return read(ctx, s, func(v view) (v1alpha1.Audit, error) {
		a := newAuditor(v)
		err := a.checkEvents()
		if err == nil {
			err = a.checkProjections()
		}
		return a.Audit, err
	})
}

type auditor struct {
	view
	v1alpha1.Audit
	retention compaction
	blobs     map[string]bool
	erasures  map[int64]bool
	// last is the number of the event before, and gone counts those before the horizon that the log lacks.
	last, gone int64
}

func newAuditor(v view) *auditor {
	return &auditor{view: v, blobs: map[string]bool{}, erasures: map[int64]bool{}}
}

func note(faults *v1alpha1.Faults, format string, args ...any) {
	if faults.Count++; len(faults.First) < maxFaults {
		faults.First = append(faults.First, fmt.Sprintf(format, args...))
	}
}

func (a *auditor) checkEvents() (err error) {
	if a.Sequence, err = a.reader.Head(); err != nil {
		return err
	}
	if a.retention, err = a.compaction(); err != nil && !errors.As(err, new(eventlog.DamageError)) {
		return err
	}
	for {
		events, err := a.reader.Events(a.last, eventsPerRead)
		for _, e := range events {
			a.checkEvent(e)
		}
		if damage, ok := errors.AsType[eventlog.DamageError](err); ok {
			a.count(damage.Seq)
			note(&a.Damage, "event %d fails its checksum", damage.Seq)
		} else if err != nil {
			return err
		} else if len(events) == 0 {
			break
		}
	}
	a.Manifests = len(a.blobs)
	if a.last > a.Sequence {
		note(&a.Damage, "the log has event %d, and says that it ends at %d", a.last, a.Sequence)
	}
	if a.skipTo(a.Sequence + 1); a.gone != a.retention.Removed {
		note(&a.Damage, "%d events before event %d are missing, and retention has removed %d", a.gone, a.retention.Horizon, a.retention.Removed)
	}
	return nil
}

func (a *auditor) count(seq int64) {
	a.skipTo(seq)
	a.Events, a.last = a.Events+1, seq
}

// skipTo accounts for the numbers between the last event and the next.
func (a *auditor) skipTo(next int64) {
	switch first, last := a.last+1, next-1; {
	case first > last:
	case next <= a.retention.Horizon:
		a.gone += last - first + 1
	case first == last:
		note(&a.Damage, "event %d is missing", first)
	default:
		note(&a.Damage, "events %d to %d are missing", first, last)
	}
}

func (a *auditor) checkEvent(e eventlog.Event) {
	var restored Restoration
	if e.Type == HubRestored && decode(e, &restored) == nil {
		a.skipTo(restored.Sequence + 1)
		a.last = e.Seq - 1
	}
	a.count(e.Seq)
	if !slices.Contains(knownTypes, e.Type) {
		note(&a.Damage, "%s", unknownEvent(e))
	}
	if slices.Contains(editTypes, e.Type) || slices.Contains(setEditTypes, e.Type) || e.Type == ClusterCreated || e.Type == ClusterUpdated {
		a.checkBlobs(e)
	}
	if ring := (Keyring{}); e.Type == KeysChanged && decode(e, &ring) == nil && ring.Next != "" {
		a.checkBlob(e, "the keys", ring.Next)
	}
	if whole, err := wholeOf(e); err != nil {
		note(&a.Damage, "event %d: %s", e.Seq, err)
	} else if whole != "" {
		a.checkBlob(e, "the status", whole)
	}
}

func (a *auditor) checkBlobs(e eventlog.Event) {
	var edit struct {
		bundleEdit
		Values string `json:"values"`
		Course Course `json:"course"`
	}
	if err := decode(e, &edit); err != nil {
		note(&a.Damage, "%s", err)
	}
	template, _ := jsonBlob[storedTemplate](a.view, edit.Course.Target.Template) // Its fault is noted below.
	others := []string{edit.Metadata.LastApplied, edit.Revision.Values, edit.Values, edit.Course.Target.Template}
	for _, hash := range slices.Concat(edit.Revision.Manifests, template.Manifests, others) {
		if hash == "" || a.blobs[hash] {
			continue
		}
		a.blobs[hash] = true
		a.checkBlob(e, "a manifest", hash)
	}
}

func (a *auditor) checkBlob(e eventlog.Event, what, hash string) {
	blob, err := a.stored(hash)
	if err == nil && blob.erasedBy != 0 && !a.isErasure(blob.erasedBy) {
		err = fmt.Errorf("blob %s is erased, and event %d is no erasure", hash, blob.erasedBy)
	}
	if err != nil {
		note(&a.Damage, "%s of event %d (%s): %s", what, e.Seq, e.Stream, strings.TrimSuffix(err.Error(), restoreAdvice))
	}
}

func (a *auditor) isErasure(seq int64) bool {
	if !a.erasures[seq] {
		e, _, _ := a.event(seq) // Damage is noted when its turn comes.
		a.erasures[seq] = e.Type == HubErased
	}
	return a.erasures[seq]
}

func (a *auditor) checkProjections() error {
	version, err := a.projectionsVersion()
	if a.Outdated = version != projectionsVersion; err != nil || a.Outdated {
		return err
	}
	clusters, err := a.clusterNames()
	if err != nil {
		return err
	}
	a.Clusters = len(clusters)
	for _, name := range append(clusters, everySet) {
		wrong, err := a.mismatches(name)
		if err != nil && a.Damage.Count == 0 {
			return err
		} else if err != nil {
			a.Unchecked = append(a.Unchecked, name)
		}
		for _, m := range wrong {
			switch {
			case m.stored == nil:
				note(&a.Mismatches, "projection %s lacks %s", m.table, m.key)
			case m.folded == nil:
				note(&a.Mismatches, "projection %s has %s, which no event accounts for", m.table, m.key)
			default:
				note(&a.Mismatches, "projection %s: %s differs from a fresh fold", m.table, m.key)
			}
		}
	}
	return nil
}
