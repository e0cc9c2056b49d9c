package resync

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spokewire/spokewire/pkg/codec"
)

const (
	// hashesPerRequest keeps a request below 128 KB, the smallest packet limit among cloud brokers.
	hashesPerRequest = 800
	// gatherFor lets doubts about several bundles share a request.
	gatherFor = 500 * time.Millisecond
)

// Listed is for when an agent has said what it holds. It is asked for the statuses that the hub has missed.
func (r *Resync) Listed(name string, unsure []string) {
	r.with(name, func(c *cluster) { c.askAll = true })
	r.doubt(name, unsure)
	if r.Presence.LinkOf(name).HasHeartbeat() { // It has had its turn.
		r.tasks.Add(task{name, askStatuses})
		return
	}
	r.with(name, func(c *cluster) {
		maps.DeleteFunc(c.vetted, func(_ string, reported bool) bool { return !reported })
		for _, id := range unsure {
			c.vetted[id] = false
		}
	})
	r.limited(task{name, askStatuses})
}

// Ask asks for the status of some bundles, whatever its hash.
func (r *Resync) Ask(name string, ids ...string) {
	r.doubt(name, ids)
	r.tasks.AddAfter(task{name, askStatuses}, gatherFor)
}

func (r *Resync) doubt(name string, ids []string) {
	r.with(name, func(c *cluster) {
		for _, id := range ids {
			c.unsure[id] = true
		}
	})
}

// askForStatuses tells an agent which statuses the hub has. It answers where its own differ.
func (r *Resync) askForStatuses(ctx context.Context, name string) error {
	var all bool
	var unsure map[string]bool
	r.with(name, func(c *cluster) { all, unsure, c.askAll, c.unsure = c.askAll, c.unsure, false, map[string]bool{} })

	var known []codec.KnownStatus
	for _, id := range slices.Sorted(maps.Keys(unsure)) {
		known = append(known, codec.KnownStatus{ID: id})
	}
	if all {
		bundles, err := r.Store.ClusterBundles(ctx, name)
		if err != nil {
			return err
		}
		for _, b := range bundles {
			if !unsure[b.ID] {
				known = append(known, codec.KnownStatus{ID: b.ID, Hash: b.LastWord().Hash})
			}
		}
	}
	for part := range slices.Chunk(known, hashesPerRequest) {
		if err := r.sendRequest(ctx, name, part); err != nil {
			return err
		}
	}
	return nil
}

func (r *Resync) sendRequest(ctx context.Context, name string, known []codec.KnownStatus) error {
	return r.Downlink.Send(ctx, name, codec.StatusResync{Source: r.Store.Source(), Cluster: name, Time: time.Now(), Known: known})
}
