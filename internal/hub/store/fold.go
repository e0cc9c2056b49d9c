package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/quickjson"
)

func (o *object) create(e eventlog.Event, edit objectEdit) {
	*o = object{Name: o.Name, UID: edit.UID, Created: e.Time, Metadata: edit.Metadata, Exists: true}
}

func (c *cluster) fold(e eventlog.Event) (err error) {
	var edit clusterEdit
	switch e.Type {
	case ClusterCreated:
		err = decode(e, &edit)
		*c = cluster{object: c.object, Values: edit.Values}
		c.create(e, edit.objectEdit)
	case ClusterUpdated:
		err = decode(e, &edit)
		c.Metadata, c.Values, c.ValueEdits = edit.Metadata, edit.Values, edit.ValueEdits
	case ClusterRemoving:
		var r Removal
		err = decode(e, &r)
		c.Removal, c.RemovingSince = r.Mode, e.Time
	case ClusterDeleted:
		c.Exists = false
	case ClusterConnected, ClusterDisconnected, ClusterAgentChanged:
		err = c.foldPresence(e)
	case ClusterAwaited, ClusterEnrolled, ClusterRenewed, ClusterReadmitted, ClusterRevoked:
		c.Enrolment = Enrolment{}
		err = decode(e, &c.Enrolment)
	default:
		return unknownEvent(e)
	}
	c.Seq, c.Events = e.Seq, e.Version
	return err
}

func (c *cluster) foldPresence(e eventlog.Event) error {
	before := c.Presence.Link
	c.Presence = Presence{}
	err := decode(e, &c.Presence)
	if c.Presence.Link != before {
		c.LinkSince = e.Time
	}
	if e.Type == ClusterDisconnected || before == Offline {
		c.OfflineSeq = e.Seq
	}
	return err
}

func (b *Bundle) fold(e eventlog.Event) error { return b.foldOwn(e, nil) }

// foldOwn also takes what the event's data was just made from, if that is at hand, and then need not decode a status.
func (b *Bundle) foldOwn(e eventlog.Event, payload any) (err error) {
	switch e.Type {
	case BundleCreated, BundleUpdated, BundleDeleting:
		err = b.foldEdit(e)
	case BundleReported, BundleDeleted:
		report, _ := payload.(Report)
		if report.encoded == nil {
			report = Report{}
			err = decode(e, &report)
		}
		b.foldReport(e, report)
	case BundleSent:
		err = decode(e, &b.Sent)
	case BundleReceived, BundleMissing:
		var r receipt
		err = decode(e, &r)
		b.Sent = Sending{}
		b.Received = e.Type == BundleReceived && r.Version == b.Current.Version
		b.Earlier = slices.DeleteFunc(b.Earlier, func(earlier Revision) bool { return earlier.Version <= r.Version })
		if b.Received && b.isOwned() {
			b.Held = Held{r.Version, b.Current.Origin}
		}
	case BundleLost: // Without a hash, the next status is news whatever it says.
		b.Received, b.MissingSince, b.Report.Hash = false, e.Time, ""
	case BundleUndeliverable:
		err = decode(e, &b.Obstacle)
	case BundleLingering:
		var l lingering
		err = decode(e, &l)
		b.Exists, b.Received, b.Earlier, b.Report, b.ReportedAt = true, false, l.Earlier, Report{}, time.Time{}
	case BundleFound, BundleDiverged:
		err = b.foldDivergence(e)
	case BundleResolved:
		// The edit before this event has left room for them, above what the agent holds.
		for i := range b.Earlier {
			b.Earlier[i].Version = b.Current.Version - int32(len(b.Earlier)-i) //nolint:gosec // There are fewer than versions.
		}
		b.Diverged, b.DivergedSince = nil, time.Time{}
	case BundleForgotten:
		b.Exists, b.Forgotten = false, true
	default:
		return unknownEvent(e)
	}
	if b.Events = e.Version; slices.Contains(shownOfBundles, e.Type) {
		b.Seq = e.Seq
	}
	return err
}

func (b *Bundle) foldEdit(e eventlog.Event) error {
	var edit bundleEdit
	if err := decode(e, &edit); err != nil {
		return err
	}
	if e.Type == BundleCreated {
		*b = Bundle{object: b.object, Cluster: b.Cluster, ID: edit.ID, FirstVersion: edit.Revision.Version, shared: b.shared}
		b.create(e, edit.objectEdit)
	}
	if edit.KeepPrevious {
		b.Earlier = append(b.Earlier, b.Current)
	}
	if edit.Revision.Delete && !b.Current.Delete {
		b.LastLive = new(b.Current)
	}
	if edit.Revision.Origin == (Origin{}) {
		b.Held = Held{}
	} else if !b.isOwned() && !b.IsStray() && !b.Current.Delete {
		b.Held = Held{Version: b.Current.Version}
	}
	b.Received = b.Received && edit.Revision.Version == b.Current.Version
	b.Metadata, b.Current = edit.Metadata, edit.Revision
	return nil
}

func (b *Bundle) foldReport(e eventlog.Event, r Report) {
	b.Report, b.ReportedAt, b.MissingSince, b.Exists = r, e.Time, time.Time{}, e.Type != BundleDeleted
	if b.Report.Version >= b.Obstacle.Version {
		b.Obstacle = Obstacle{}
	}
	if !b.Exists { // After a restore, the delete may be one that this hub did not send.
		b.Current.Version, b.Current.Delete = max(b.Current.Version, b.Report.Version), true
		b.Diverged, b.DivergedSince = nil, time.Time{}
	}
}

func (b *Bundle) foldDivergence(e eventlog.Event) (err error) {
	var found discovery
	if e.Type == BundleFound {
		err = decode(e, &found)
		*b = Bundle{object: b.object, Cluster: b.Cluster, ID: found.ID, Current: Revision{Version: b.Current.Version}}
		b.create(e, objectEdit{UID: found.UID})
	} else {
		err = decode(e, &found.Holding)
	}
	if b.Diverged == nil {
		b.DivergedSince = e.Time
	}
	b.Diverged, b.Received, b.Report, b.ReportedAt = &found.Holding, false, Report{}, time.Time{}
	return err
}

func decode(e eventlog.Event, into any) error {
	if err := quickjson.Unmarshal(e.Data, into); err != nil {
		return fmt.Errorf("event %d: %w", e.Seq, err)
	}
	return nil
}

func unknownEvent(e eventlog.Event) error {
	return fmt.Errorf("event %d has the unknown type %s; upgrade the hub", e.Seq, e.Type)
}
