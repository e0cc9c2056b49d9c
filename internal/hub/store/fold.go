package store

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// object is what every projection has. Its zero value is an object that never existed.
type object struct {
	Name     string    `json:"name"`
	UID      types.UID `json:"uid"`
	Created  time.Time `json:"created"`
	Metadata metadata  `json:"metadata"`
	// Exists is false for a tombstone.
	Exists bool `json:"exists"`
	// Seq is that of the last event that the API shows; Events counts them all.
	Seq    int64 `json:"seq"`
	Events int64 `json:"events"`
}

type cluster struct{ object }

// Bundle is the projection of a bundle's events.
type Bundle struct {
	object
	Cluster string `json:"cluster"`
	ID      string `json:"id"`
	// FirstVersion is where this use of the name began. Versions rise across uses.
	FirstVersion int32    `json:"firstVersion"`
	Current      Revision `json:"current"`
	// Received means that the agent holds Current.
	Received bool `json:"received,omitempty"`
	// Earlier lists the revisions, oldest first, that must be received before Current is sent.
	Earlier []Revision `json:"earlier,omitempty"`
	Report  Report     `json:"report,omitzero"`
}

// Unreceived returns the revisions that the agent is not known to hold, oldest first.
func (b *Bundle) Unreceived() []Revision {
	if !b.Exists || b.Received {
		return nil
	}
	return append(slices.Clone(b.Earlier), b.Current)
}

// due returns the revision to send next. A delete is due until it is finished.
func (b *Bundle) due() (Revision, bool) {
	if waiting := b.Unreceived(); len(waiting) > 0 {
		return waiting[0], true
	}
	return b.Current, b.Exists && b.Current.Delete
}

func (o *object) create(e eventlog.Event, edit objectEdit) {
	*o = object{Name: o.Name, UID: edit.UID, Created: e.Time, Metadata: edit.Metadata, Exists: true}
}

func (c *cluster) fold(e eventlog.Event) error {
	var edit objectEdit
	if err := decode(e, &edit); err != nil {
		return err
	}
	switch e.Type {
	case clusterCreated:
		c.create(e, edit)
	case clusterUpdated:
		c.Metadata = edit.Metadata
	case clusterDeleted:
		c.Exists = false
	default:
		return unknownEvent(e)
	}
	c.Seq, c.Events = e.Seq, e.Version
	return nil
}

func (b *Bundle) fold(e eventlog.Event) (err error) {
	switch e.Type {
	case bundleCreated, bundleUpdated, bundleDeleting:
		err = b.foldEdit(e)
		b.Seq = e.Seq
	case bundleReported, bundleDeleted:
		b.Report = Report{}
		err = decode(e, &b.Report)
		b.Exists, b.Seq = e.Type != bundleDeleted, e.Seq
	case bundleReceived, bundleMissing:
		var r receipt
		err = decode(e, &r)
		b.Received = e.Type == bundleReceived && r.Version == b.Current.Version
		b.Earlier = slices.DeleteFunc(b.Earlier, func(earlier Revision) bool { return earlier.Version <= r.Version })
	default:
		return unknownEvent(e)
	}
	b.Events = e.Version
	return err
}

func (b *Bundle) foldEdit(e eventlog.Event) error {
	var edit bundleEdit
	if err := decode(e, &edit); err != nil {
		return err
	}
	if e.Type == bundleCreated {
		*b = Bundle{object: b.object, Cluster: b.Cluster, ID: edit.ID, FirstVersion: edit.Revision.Version}
		b.create(e, edit.objectEdit)
	}
	if edit.KeepPrevious {
		b.Earlier = append(b.Earlier, b.Current)
	}
	b.Received = b.Received && edit.Revision.Version == b.Current.Version
	b.Metadata, b.Current = edit.Metadata, edit.Revision
	return nil
}

func decode(e eventlog.Event, into any) error {
	if err := json.Unmarshal(e.Data, into); err != nil {
		return fmt.Errorf("event %d: %w", e.Seq, err)
	}
	return nil
}

func unknownEvent(e eventlog.Event) error {
	return fmt.Errorf("event %d has the unknown type %s; upgrade the hub", e.Seq, e.Type)
}
