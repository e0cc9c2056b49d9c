package fleet

import (
	"maps"
	"slices"
	"sync"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/agent/link"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// disk is an agent's state in memory. It never fails.
type disk struct {
	mu       sync.Mutex
	entries  map[inbox.Key]inbox.Entry
	statuses map[inbox.Key]bundle.Status
	sequence int64
	hubs     []string
}

func newDisk() *disk {
	return &disk{entries: map[inbox.Key]inbox.Entry{}, statuses: map[inbox.Key]bundle.Status{}}
}

func (d *disk) locked(use func()) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	use()
	return nil
}

func (d *disk) Load() (link.Saved, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return link.Saved{Statuses: slices.Collect(maps.Values(d.statuses)), Sequence: d.sequence, Hubs: d.hubs}, nil
}

func (d *disk) Entries(visit func(inbox.Entry)) error {
	return d.locked(func() {
		for _, entry := range d.entries {
			visit(entry)
		}
	})
}

func (d *disk) ChangeEntries(keys []inbox.Key, change func(int, *inbox.Entry) *inbox.Entry) error {
	return d.locked(func() {
		for i, k := range keys {
			var held *inbox.Entry
			if entry, found := d.entries[k]; found {
				held = &entry
			}
			if next := change(i, held); next != nil {
				d.entries[k] = inbox.Entry{Spec: next.Spec, Settled: true} // Nothing can keep the cluster from acting on it.
			}
		}
	})
}

func (d *disk) SaveStatuses(statuses []bundle.Status) error {
	return d.locked(func() {
		for _, s := range statuses {
			d.statuses[inbox.KeyOf(s.Header)] = s
		}
	})
}

func (d *disk) SaveSequence(reserved int64) error { return d.locked(func() { d.sequence = reserved }) }

func (d *disk) SaveHubs(sources []string) error { return d.locked(func() { d.hubs = sources }) }
