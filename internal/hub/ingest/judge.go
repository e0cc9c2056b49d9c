package ingest

import (
	"cmp"
	"slices"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// verdict is what the hub makes of an event from an agent.
type verdict string

const (
	// stored: the status is newer than the hub's, and says something else.
	stored verdict = "stored"
	// deleted: the status ends a delete.
	deleted verdict = "deleted"
	// repeated: the status says what the hub already has.
	repeated verdict = "repeated"
	// stale: the hub has seen a later status, or the bundle is gone.
	stale verdict = "stale"
	// unknown: the hub has no such bundle. It never answers that with a delete.
	unknown verdict = "unknown"
	// diverged: the agent holds a version that this hub did not send.
	diverged verdict = "diverged"
	// resync: the agent asks for what it lacks.
	resync verdict = "resync"
	// malformed: the event cannot be read, or is not from whom it says.
	malformed verdict = "malformed"
)

// position orders the statuses of a bundle.
type position struct {
	version  int32
	sequence int64
}

func (p position) after(other position) bool {
	return cmp.Or(cmp.Compare(p.version, other.version), cmp.Compare(p.sequence, other.sequence)) > 0
}

// judge decides on a status with the given hash. Seen is the latest position that
// was dropped as a repeat, if any: what lies before it is stale too.
func judge(b *store.Bundle, seen position, status bundle.Status, hash string) verdict {
	if b == nil {
		return unknown
	}
	at, have := position{status.Version, status.Sequence}, position{b.Report.Version, b.Report.Sequence}
	current := status.Version == b.Current.Version
	switch {
	case status.Version > b.Current.Version:
		return diverged
	case !b.Exists, status.Version < b.FirstVersion:
		return stale
	case status.IsDeleted() && current && b.Current.Delete:
		return deleted
	case status.IsDeleted():
		return stale
	case current && !b.Current.Delete && status.Digest() != "" && status.Digest() != b.Current.Digest:
		return diverged
	case at == have:
		return repeated
	case have.after(at), seen.after(at):
		return stale
	case at.version == have.version && hash == b.Report.Hash:
		return repeated
	}
	return stored
}

// acknowledges reports whether a status proves that the agent holds a revision that
// is still being delivered. That is so even if the status itself is dropped.
func acknowledges(b *store.Bundle, status bundle.Status) bool {
	return b != nil && slices.ContainsFunc(b.Unreceived(), func(r store.Revision) bool {
		return r.Version == status.Version && r.Digest == status.Digest()
	})
}
