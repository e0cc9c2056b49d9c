package testenv

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// Proxy forwards TCP on loopback, and breaks on demand as a network does.
type Proxy struct {
	// Address is where clients connect.
	Address string

	target   string
	up, down atomic.Int64

	mu      sync.Mutex
	changed *sync.Cond
	stalled bool
	relays  map[*relay]bool
}

// relay is one client's connection. The proxy's lock guards stranded.
type relay struct {
	ctx      context.Context
	end      context.CancelFunc
	stranded bool
}

// NewProxy forwards to target until the test ends. While target is down, it accepts and then hangs up.
func NewProxy(tb testing.TB, target string) *Proxy {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	p := &Proxy{Address: listener.Addr().String(), target: target, relays: map[*relay]bool{}}
	p.changed = sync.NewCond(&p.mu)
	Background(tb, func(ctx context.Context) error {
		var serving sync.WaitGroup
		defer serving.Wait()
		defer p.Drop()
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		for {
			client, err := listener.Accept()
			if err != nil {
				return ctx.Err()
			}
			r := new(relay)
			r.ctx, r.end = context.WithCancel(ctx)
			p.change(func() { p.relays[r] = true })
			serving.Go(func() { p.serve(r, client) })
		}
	})
	return p
}

// Stall holds back every byte and every hang-up, on old connections and new ones, until Resume.
func (p *Proxy) Stall() { p.change(func() { p.stalled = true }) }

// Resume ends a Stall. What was held back goes on its way.
func (p *Proxy) Resume() { p.change(func() { p.stalled = false }) }

// Drop closes every connection.
func (p *Proxy) Drop() {
	p.change(func() {
		for r := range p.relays {
			r.end()
		}
	})
}

// Strand leaves the present connections open and never forwards on them again, as a NAT that forgot them does.
func (p *Proxy) Strand() {
	p.change(func() {
		for r := range p.relays {
			r.stranded = true
		}
	})
}

// Bytes returns how much has been forwarded, in both directions together.
func (p *Proxy) Bytes() int64 { return p.up.Load() + p.down.Load() }

// BytesUp returns how much has been forwarded from clients.
func (p *Proxy) BytesUp() int64 { return p.up.Load() }

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	p.changed.Broadcast()
}

// mayForward waits out a fault, and reports whether the relay has survived it.
func (p *Proxy) mayForward(r *relay) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for (p.stalled || r.stranded) && r.ctx.Err() == nil {
		p.changed.Wait()
	}
	return r.ctx.Err() == nil
}

func (p *Proxy) serve(r *relay, client net.Conn) {
	defer p.change(func() { delete(p.relays, r) })
	defer r.end()
	context.AfterFunc(r.ctx, func() { _ = client.Close() })
	if !p.mayForward(r) {
		return
	}
	server, err := new(net.Dialer).DialContext(r.ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(r.ctx, func() { _ = server.Close() })
	var both sync.WaitGroup
	both.Go(func() { p.forward(r, client, server, &p.up) })
	both.Go(func() { p.forward(r, server, client, &p.down) })
	both.Wait()
}

func (p *Proxy) forward(r *relay, from, to net.Conn, bytes *atomic.Int64) {
	defer p.change(r.end)
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := from.Read(buffer)
		if !p.mayForward(r) {
			return
		}
		bytes.Add(int64(n))
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			return
		}
	}
}
