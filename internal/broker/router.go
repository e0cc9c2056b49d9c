package broker

import (
	"maps"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"
)

// A site needs one connection and a few subscriptions; the rest is room for debugging.
const (
	maxSessionsPerIdentity = 8
	maxSubscriptions       = 32
)

type subscription struct {
	qos     byte
	noLocal bool
}

// router knows who is connected and who listens to what. Routing costs one look-up for each
// shape of filter, and a fleet has few shapes however many agents it has.
type router struct {
	mu          sync.RWMutex
	sessions    map[string]map[string]*session       // by identity, then client ID
	subscribers map[string]map[*session]subscription // by filter
	// shapes counts the filters of each shape that has a wildcard.
	shapes map[shape]int
}

func newRouter() *router {
	return &router{sessions: map[string]map[string]*session{}, subscribers: map[string]map[*session]subscription{}, shapes: map[shape]int{}}
}

// join registers a session and returns the one that had its client ID, if any.
func (r *router) join(s *session) (replaced *session, ok bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	siblings := r.sessions[s.identity.Name]
	if siblings == nil {
		siblings = map[string]*session{}
		r.sessions[s.identity.Name] = siblings
	}
	replaced = siblings[s.clientID]
	if replaced == nil && len(siblings) >= maxSessionsPerIdentity {
		return nil, false
	}
	siblings[s.clientID] = s
	return replaced, true
}

func (r *router) leave(s *session) {
	for filter := range s.filters {
		r.unsubscribe(s, filter)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	siblings := r.sessions[s.identity.Name]
	if siblings[s.clientID] == s {
		delete(siblings, s.clientID)
	}
	if len(siblings) == 0 {
		delete(r.sessions, s.identity.Name)
	}
}

func (r *router) sessionsOf(identity string) []*session {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return slices.Collect(maps.Values(r.sessions[identity]))
}

func (r *router) allSessions() (all []*session) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, siblings := range r.sessions {
		all = slices.AppendSeq(all, maps.Values(siblings))
	}
	return all
}

func (r *router) subscribe(s *session, options packets.SubOptions) {
	r.mu.Lock()
	defer r.mu.Unlock()
	filter := options.Topic
	if r.subscribers[filter] == nil {
		r.subscribers[filter] = map[*session]subscription{}
		r.countShape(filter, 1)
	}
	r.subscribers[filter][s] = subscription{options.QoS, options.NoLocal}
	s.filters[filter] = true
}

// unsubscribe is for a filter that the session has.
func (r *router) unsubscribe(s *session, filter string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.subscribers[filter], s); len(r.subscribers[filter]) == 0 {
		delete(r.subscribers, filter)
		r.countShape(filter, -1)
	}
	delete(s.filters, filter)
}

func (r *router) countShape(filter string, by int) {
	if !hasWildcard(filter) {
		return
	}
	shape := shapeOf(filter)
	if r.shapes[shape] += by; r.shapes[shape] == 0 {
		delete(r.shapes, shape)
	}
}

// receivers returns each session that listens to a topic once, with its highest QoS.
func (r *router) receivers(sender *session, topic string) map[*session]byte {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := map[*session]byte{}
	add := func(filter string) {
		for s, subscribed := range r.subscribers[filter] {
			if s != sender || !subscribed.noLocal {
				found[s] = max(found[s], subscribed.qos)
			}
		}
	}
	add(topic)
	for shape := range r.shapes {
		if filter := shape.filterFor(topic); filter != "" && covers(filter, topic) {
			add(filter)
		}
	}
	return found
}
