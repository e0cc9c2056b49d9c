package ingest

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/heartbeat"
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
	// unknown: the hub has no such bundle, and cannot list it. It never answers that with a delete.
	unknown verdict = "unknown"
	// diverged: the agent holds a version that this hub did not send.
	diverged verdict = "diverged"
	// missing: the agent no longer holds what it had received.
	missing verdict = "missing"
	// lingering: the agent holds a bundle whose delete it had confirmed.
	lingering verdict = "lingering"
	// resync: the agent asks for what it lacks.
	resync verdict = "resync"
	// presence: a heartbeat or a goodbye.
	presence verdict = "presence"
	// malformed: the event cannot be read, or is not from whom it says.
	malformed verdict = "malformed"
)

var verdicts = []verdict{stored, deleted, repeated, stale, unknown, diverged, missing, lingering, resync, presence, malformed}

// position orders the statuses of a bundle.
type position struct {
	version  int32
	sequence int64
}

func (p position) after(other position) bool {
	return cmp.Or(cmp.Compare(p.version, other.version), cmp.Compare(p.sequence, other.sequence)) > 0
}

// claim is a status, with what the hub knows about it.
type claim struct {
	bundle.Status
	hash string
	// ours means that it is from Spokewire's agent, which echoes digests without fail.
	ours bool
	// confirmed means that it answers the hub's question whether a status that seemed late is the truth.
	confirmed bool
	// seen is the latest position that was dropped as a repeat, if any: what lies before it is stale too.
	seen position
}

func (c claim) at() position { return position{c.Version, c.Sequence} }

func (c claim) holding() store.Holding {
	return store.Holding{Version: c.Version, Sequence: c.Sequence, Hash: c.hash, Deleted: c.IsDeleted()}
}

func (c claim) isOfDelete() bool {
	return c.IsDeleted() || meta.IsStatusConditionTrue(c.Work.Conditions, workv1.WorkDeleting)
}

// echoes reports whether the status proves that the agent holds a revision.
func (c claim) echoes(r store.Revision) bool { return r.Version == c.Version && r.Digest == c.Digest() }

// mayBeOf also holds where the status cannot tell.
func (c claim) mayBeOf(b *store.Bundle, r store.Revision) bool {
	recorded, lost := heartbeat.Lost(c.Header)
	switch {
	case r.Version != c.Version:
		return false
	case lost:
		return recorded == "" || recorded == r.Digest
	case c.ours:
		return c.Digest() == r.Digest || (r.Delete && c.isOfDelete())
	}
	// During a delete, OCM's agent goes on echoing the version before it.
	return c.Digest() == "" || c.Digest() == r.Digest || (r.Delete && (c.isOfDelete() || (b.LastLive != nil && c.Digest() == b.LastLive.Digest)))
}

// isAhead reports whether the agent holds a version that this hub did not send, and that stands in the way of one that it will.
func (c claim) isAhead(b *store.Bundle) bool {
	revisions := append(b.Unreceived(), b.Current)
	return !heartbeat.IsRefused(c.Header) && c.Version >= revisions[0].Version &&
		!slices.ContainsFunc(revisions, func(r store.Revision) bool { return c.mayBeOf(b, r) })
}

// judge decides on a status. The bundle is nil if the hub never had its ID.
func judge(b *store.Bundle, c claim) verdict {
	switch {
	case b == nil || b.Forgotten:
		if c.IsDeleted() || heartbeat.IsRefused(c.Header) {
			return unknown
		}
		return diverged
	case !b.Exists:
		return judgeAfterDelete(b, c)
	case b.Diverged != nil:
		return judgeDiverged(b, c)
	case c.IsDeleted() && b.Current.Delete && (c.Version == b.Current.Version || c.isAhead(b)):
		return deleted
	case c.isAhead(b):
		return diverged
	}
	return judgeInStep(b, c)
}

func judgeAfterDelete(b *store.Bundle, c claim) verdict {
	switch {
	case c.IsDeleted() || heartbeat.IsRefused(c.Header):
		return stale
	case c.isAhead(b) && (c.ours || c.Version > b.Current.Version || c.Sequence > b.Report.Sequence):
		return diverged
	case c.Version < b.Current.Version && (c.Sequence > b.Report.Sequence || c.confirmed):
		return lingering
	}
	return stale
}

func judgeDiverged(b *store.Bundle, c claim) verdict {
	have := *b.Diverged
	switch {
	case heartbeat.IsRefused(c.Header) || !c.at().after(position{have.Version, have.Sequence}):
		return stale
	case c.IsDeleted() && (b.Current.Delete || b.IsStray()):
		return deleted
	case c.echoes(b.Current) && !b.IsStray(): // OCM's agent takes new content at the version that it holds.
		return stored
	case c.Version == have.Version && c.hash == have.Hash:
		return repeated
	}
	return diverged
}

func judgeInStep(b *store.Bundle, c claim) verdict {
	at, have := c.at(), position{b.Report.Version, b.Report.Sequence}
	_, lost := heartbeat.Lost(c.Header)
	switch {
	case lost:
		return missing
	case c.IsDeleted() && !c.ours && b.Received && c.Version < b.Current.Version && c.Sequence > have.sequence:
		return missing // OCM's agent has obeyed a late delete.
	case c.confirmed && b.Received && c.Version < b.Current.Version:
		return missing // It has restarted, and then got a late spec.
	case c.IsDeleted(), c.Version < b.FirstVersion, c.Version > b.Current.Version:
		return stale
	case at.version == have.version && c.hash != b.Report.Hash && c.confirmed:
		return stored
	case at == have && b.Report.Hash != "":
		return repeated
	case have.after(at), c.seen.after(at):
		return stale
	case at.version == have.version && c.hash == b.Report.Hash:
		return repeated
	}
	return stored
}

// warrantsDoubt reports whether a stale status may be the truth: OCM's agent numbers statuses
// by its clock alone, and its versions can fall. Ours is told where to go on, and sends a digest.
func warrantsDoubt(b *store.Bundle, c claim) bool {
	switch {
	case c.ours || c.confirmed || c.IsDeleted() || b.Diverged != nil:
		return false
	case b.Exists && c.Version == b.Report.Version:
		return c.hash != b.Report.Hash
	}
	return c.Version < b.Current.Version && (b.Received || !b.Exists)
}

// acknowledges reports whether a status ends the delivery of a revision. That is so even if the
// status itself is dropped. One that protects objects from a later revision must have been acted on.
func acknowledges(b *store.Bundle, c claim) bool {
	return slices.ContainsFunc(b.Unreceived(), func(r store.Revision) bool {
		return c.echoes(r) && (r.Version == b.Current.Version || store.Evaluates(c.Work, r.Version))
	})
}
