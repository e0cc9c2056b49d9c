package apply

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// Recall tells a new engine what a bundle has applied. Call it for every bundle before
// the first pass, so that a field that two of them want stays with the one that had it.
func (e *Engine) Recall(h bundle.Header, memory Memory) {
	for id, last := range memory.applied {
		e.claims.set(claimantOf(h), id, &last)
	}
}

// claimant is a bundle.
type claimant struct{ source, id, name string }

func claimantOf(h bundle.Header) claimant { return claimant{h.Source, h.ID, h.Name} }

func (c claimant) header() bundle.Header {
	return bundle.Header{Source: c.source, ID: c.id, Name: c.name}
}

// claim is what one bundle has of an object.
type claim struct {
	claimant
	lastApplied
}

// claims knows which bundles have each object. The cluster cannot tell, as they write under one name.
type claims struct {
	mu       sync.Mutex
	byObject map[objectID][]claim
	byBundle map[claimant][]objectID
	// busy has a channel for each object that a pass is at, which is closed when it is done.
	busy map[objectID]chan struct{}
}

func newClaims() *claims {
	return &claims{byObject: map[objectID][]claim{}, byBundle: map[claimant][]objectID{}, busy: map[objectID]chan struct{}{}}
}

// lock keeps other bundles' passes from an object, and returns their claims on it.
func (c *claims) lock(ctx context.Context, who claimant, id objectID) (peers []claim, unlock func(), _ error) {
	c.mu.Lock()
	for done := c.busy[id]; done != nil; done = c.busy[id] {
		c.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	c.busy[id] = make(chan struct{})
	return c.others(who, id), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		close(c.busy[id])
		delete(c.busy, id)
	}, nil
}

func (c *claims) others(who claimant, id objectID) []claim {
	return slices.DeleteFunc(slices.Clone(c.byObject[id]), func(other claim) bool { return other.claimant == who })
}

// get returns the zero claim if the bundle has none.
func (c *claims) get(who claimant, id objectID) claim {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.find(who, id)
}

func (c *claims) find(who claimant, id objectID) claim {
	if i := slices.IndexFunc(c.byObject[id], func(held claim) bool { return held.claimant == who }); i >= 0 {
		return c.byObject[id][i]
	}
	return claim{}
}

// set replaces a bundle's claim, or ends it if last is nil. It returns the bundles for which that may end a conflict.
func (c *claims) set(who claimant, id objectID, last *lastApplied) (unblocked []bundle.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, all := c.find(who, id), c.others(who, id)
	if before.claimant == who && !before.Yields && (last == nil || last.Yields || !last.sameRequest(before.lastApplied)) {
		for _, other := range all {
			if other.Yields {
				unblocked = append(unblocked, other.header())
			}
		}
	}

	if last != nil {
		if all = append(all, claim{who, *last}); before.claimant != who {
			c.byBundle[who] = append(c.byBundle[who], id)
		}
	} else if c.byBundle[who] = slices.DeleteFunc(c.byBundle[who], func(held objectID) bool { return held == id }); len(c.byBundle[who]) == 0 {
		delete(c.byBundle, who)
	}
	slices.SortFunc(all, func(a, b claim) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.id, b.id)) })
	if c.byObject[id] = all; len(all) == 0 {
		delete(c.byObject, id)
	}
	return unblocked
}

func (c *claims) objects(who claimant) []objectID {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.byBundle[who])
}

func (p *pass) claimant() claimant { return claimantOf(p.spec.Header) }

// remember notes what the bundle has of an object, for its own next pass and for other bundles. Nil is nothing.
func (p *pass) remember(id objectID, last *lastApplied) {
	if last == nil {
		delete(p.result.Memory.applied, id)
	} else {
		p.result.Memory.applied[id] = *last
	}
	p.result.Unblocked = append(p.result.Unblocked, p.claims.set(p.claimant(), id, last)...)
}

// retain ends the bundle's claims on all but these objects.
func (p *pass) retain(objects []recorded) {
	keep := idsOf(objects)
	for _, id := range p.claims.objects(p.claimant()) {
		if !keep[id] {
			p.remember(id, nil)
		}
	}
}
