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

// subscribers maps each filter to its sessions and their options.
type subscribers map[string]map[*session]packets.SubOptions

// router knows who is connected and who listens to what. Agents subscribe
// without wildcards, so routing to them costs one look-up however many there are.
type router struct {
	mu              sync.RWMutex
	sessions        map[string]map[string]*session // by identity, then client ID
	exact, wildcard subscribers
}

func newRouter() *router {
	return &router{sessions: map[string]map[string]*session{}, exact: subscribers{}, wildcard: subscribers{}}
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

func (r *router) index(filter string) subscribers {
	if hasWildcard(filter) {
		return r.wildcard
	}
	return r.exact
}

func (r *router) subscribe(s *session, options packets.SubOptions) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := r.index(options.Topic)
	if index[options.Topic] == nil {
		index[options.Topic] = map[*session]packets.SubOptions{}
	}
	index[options.Topic][s] = options
	s.filters[options.Topic] = true
}

func (r *router) unsubscribe(s *session, filter string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	index := r.index(filter)
	delete(index[filter], s)
	if len(index[filter]) == 0 {
		delete(index, filter)
	}
	delete(s.filters, filter)
}

// receivers returns each session that listens to a topic once, with its highest QoS.
func (r *router) receivers(sender *session, topic string) map[*session]byte {
	r.mu.RLock()
	defer r.mu.RUnlock()
	found := map[*session]byte{}
	add := func(sessions map[*session]packets.SubOptions) {
		for s, options := range sessions {
			if s != sender || !options.NoLocal {
				found[s] = max(found[s], options.QoS)
			}
		}
	}
	add(r.exact[topic])
	for filter, sessions := range r.wildcard {
		if covers(filter, topic) {
			add(sessions)
		}
	}
	return found
}
