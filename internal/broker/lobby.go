package broker

import (
	"context"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	maxGuests = 512
	// A guest that keeps a full lobby waiting for longer than a slow round trip loses its place.
	guestPatience = 3 * time.Second
)

// lobby bounds the connections that are not admitted yet. Places bound their memory, and turns
// the processors that their TLS handshakes use, so a storm leaves room for admitted clients.
type lobby struct {
	places, turns chan struct{}
	patience      time.Duration

	mu     sync.Mutex
	guests map[*guest]bool
}

func newLobby() *lobby {
	return &lobby{
		places: make(chan struct{}, maxGuests), turns: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2)),
		patience: guestPatience, guests: map[*guest]bool{},
	}
}

// enter waits for a place, while later connections wait in the kernel's backlog.
// If ctx ends first, the guest has a closed connection.
func (l *lobby) enter(ctx context.Context, conn net.Conn) *guest {
	g := &guest{Conn: conn, lobby: l}
	for wait := time.Duration(0); ; wait = acceptPause {
		select {
		case l.places <- struct{}{}:
			l.mu.Lock()
			defer l.mu.Unlock()
			l.guests[g] = true
			return g
		case <-time.After(wait):
			l.evictQuietest()
		case <-ctx.Done():
			_ = conn.Close()
			return g
		}
	}
}

func (l *lobby) evictQuietest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.guests) < cap(l.places) {
		return
	}
	var quietest *guest
	earliest := time.Now().Add(-l.patience)
	for g := range l.guests {
		if since := g.waitingSince.Load(); since != nil && since.Before(earliest) {
			quietest, earliest = g, *since
		}
	}
	if quietest != nil {
		_ = quietest.Close()
	}
}

// guest is a connection in the lobby.
type guest struct {
	net.Conn
	lobby *lobby
	// waitingSince is set while the broker waits to hear from the peer.
	waitingSince atomic.Pointer[time.Time]
	hasTurn      bool
	// answered means that the handshake has written to the peer.
	answered bool
}

func (g *guest) leave() {
	g.lobby.mu.Lock()
	defer g.lobby.mu.Unlock()
	if g.lobby.guests[g] {
		delete(g.lobby.guests, g)
		<-g.lobby.places
	}
}

// inTurns runs a handshake, which holds a turn except while it waits for the network. A silent peer so delays no one.
func (g *guest) inTurns(handshake func() error) error {
	g.lobby.turns <- struct{}{}
	g.hasTurn = true
	defer func() {
		g.hasTurn = false
		<-g.lobby.turns
	}()
	return handshake()
}

// Read spends no handshake on a peer that gave up while it waited. In a storm that is longer than
// the clients' patience, the broker would otherwise work only for those who have left.
func (g *guest) Read(p []byte) (int, error) {
	n, err := g.read(p)
	if g.hasTurn && !g.answered && hasHungUp(g.Conn) {
		return 0, syscall.ECONNRESET
	}
	return n, err
}

func (g *guest) read(p []byte) (int, error) {
	defer g.yield()()
	g.waitingSince.Store(new(time.Now()))
	defer g.waitingSince.Store(nil)
	return g.Conn.Read(p)
}

func (g *guest) Write(p []byte) (int, error) {
	if g.hasTurn {
		g.answered = true
	}
	defer g.yield()()
	return g.Conn.Write(p)
}

func (g *guest) yield() (resume func()) {
	if !g.hasTurn {
		return func() {}
	}
	<-g.lobby.turns
	return func() { g.lobby.turns <- struct{}{} }
}
