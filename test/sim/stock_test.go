package sim

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
)

// stockAgent is a model of OCM's. It stores nothing, asks once for each connection, takes a delete
// at any version, keeps no tombstones, numbers statuses by its clock says nothing twice,
// and evicts after an hour.
type stockAgent struct {
	process
	site    *site
	skew    time.Duration
	held    map[string]bundle.Spec
	said    map[string]bundle.Status
	pending map[string]bool
	last    int64
	evictAt time.Time
}

func (a *stockAgent) proc() *process { return &a.process }

func (a *stockAgent) start() {
	a.client, a.last, a.evictAt = a.site.world.broker.newClient(), 0, time.Now().Add(time.Hour)
	a.held, a.said, a.pending = map[string]bundle.Spec{}, map[string]bundle.Status{}, map[string]bool{}
	a.process.start(func(ctx context.Context) error {
		return a.client.Run(ctx, transport.Subscription{Filters: []string{a.topic("sourceevents")}, OnMessage: a.receive, OnConnect: a.ask})
	}, a.site.world)
}

func (a *stockAgent) topic(kind string) string {
	return "sources/" + source + "/clusters/" + a.site.name + "/" + kind
}

func (a *stockAgent) publish(message codec.Message) {
	e, err := codec.Encode(message)
	require.NoError(a.site.world.t, err)
	_ = a.client.Publish(context.Background(), a.topic("agentevents"), e)
}

func (a *stockAgent) ask() {
	request := codec.SpecResync{Agent: "stock", Cluster: a.site.name}
	for _, id := range slices.Sorted(maps.Keys(a.held)) {
		request.Held = append(request.Held, codec.HeldVersion{ID: id, Version: int64(a.held[id].Version)})
	}
	a.publish(request)
}

func (a *stockAgent) say(s bundle.Status, action codec.Action) {
	a.last = codec.NextSequence(a.last, time.Now().Add(a.skew))
	s.Sequence = a.last
	a.publish(codec.Status{Status: s, Agent: "stock", Action: action})
}

func (a *stockAgent) receive(_ context.Context, m transport.Message) {
	message, _ := codec.Decode(m.Event)
	switch message := message.(type) {
	case codec.Spec:
		spec := message.Spec
		if held, found := a.held[spec.ID]; found && spec.IsDelete() {
			held.DeletedAt, held.Version = spec.DeletedAt, spec.Version
			spec = held
		} else if found && spec.Version < held.Version {
			return
		}
		a.held[spec.ID], a.pending[spec.ID] = spec, true
	case codec.StatusResync:
		for _, id := range slices.Sorted(maps.Keys(a.said)) {
			hash, _ := codec.StatusHash(a.said[id].Work)
			if len(message.Known) == 0 || slices.ContainsFunc(message.Known, func(k codec.KnownStatus) bool { return k.ID == id && k.Hash != hash }) {
				a.say(a.said[id], codec.ResyncResponse)
			}
		}
	}
}

func (a *stockAgent) observe(h bundle.Header) {
	if _, held := a.held[h.ID]; held {
		a.pending[h.ID] = true
	}
}

// evict removes what it has heard nothing of since it started.
func (a *stockAgent) evict() {
	for name, r := range a.site.spoke.records {
		if _, held := a.held[r.header.ID]; !held {
			if delete(a.site.spoke.records, name); a.site.wanted[name] != nil {
				a.site.world.violate("%s/%s is evicted", a.site.name, name)
			}
		}
	}
}

func (a *stockAgent) work() bool {
	if time.Now().After(a.evictAt) {
		a.evict()
	}
	if len(a.pending) == 0 {
		return false
	}
	spec := a.held[slices.Min(slices.Collect(maps.Keys(a.pending)))]
	delete(a.pending, spec.ID)
	if spec.IsDelete() {
		a.site.spoke.delete(spec)
		delete(a.held, spec.ID)
		delete(a.said, spec.ID)
		a.say(deletedStatus(spec.Header), codec.Update)
		return true
	}
	a.site.spoke.apply(spec)
	status := bundle.Status{Header: spec.Header, Work: a.site.spoke.records[spec.Name].status()}
	if !slices.Equal(status.Work.Conditions, a.said[spec.ID].Work.Conditions) {
		a.said[spec.ID] = status
		a.say(status, codec.Update)
	}
	return true
}
