package uplink

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

const (
	defaultDialTimeout = time.Minute
	acknowledgeTimeout = time.Minute
	// slowestByte is the pace of the thinnest link that a publish waits for, 4 kbit/s.
	slowestByte = 2 * time.Millisecond
	// FarewellTimeout is how long a connection outlives a clean stop, for its will and its goodbye.
	FarewellTimeout = 2 * time.Second
)

var errSilent = errors.New("the broker does not answer")

// Attempt is one connection, from the dial to its end.
type Attempt struct {
	config  Config
	ctx     context.Context
	end     context.CancelCauseFunc
	started time.Time
	held    time.Duration
	conn    *meter
	// publishing counts the bytes that await the broker's answer.
	publishing atomic.Int64

	// setup ends when Hold begins. Until then the broker may be silent for patience.
	setup     context.Context
	setupDone context.CancelFunc
	patience  time.Duration
	watching  sync.WaitGroup
}

func newAttempt(ctx context.Context, config Config, patience time.Duration) *Attempt {
	timeout := defaultDialTimeout
	if config.DialTimeout != nil && config.DialTimeout.Duration > 0 {
		timeout, patience = config.DialTimeout.Duration, config.DialTimeout.Duration
	}
	a := &Attempt{config: config, started: time.Now(), patience: patience}
	a.ctx, a.end = context.WithCancelCause(ctx)
	a.setup, a.setupDone = context.WithTimeout(a.ctx, timeout)
	return a
}

// Context ends, with the cause, when the connection does or the transport is stopped.
func (a *Attempt) Context() context.Context { return a.ctx }

// End ends the attempt. A cause closes the connection at once; nil leaves time for a goodbye.
func (a *Attempt) End(cause error) {
	if cause != nil {
		cause = broken{cause}
	}
	a.end(cause)
}

// broken tells a cause given to End from one that the caller's context has.
type broken struct{ error }

func (b broken) Unwrap() error { return b.error }

// Dial opens the attempt's one connection, through an HTTP proxy if there is one.
func (a *Attempt) Dial(address string, proxy *url.URL) (net.Conn, error) {
	dial := a.config.Dial
	if dial == nil {
		// TCP's own probes would cost a metered link more than our pings do.
		dial = (&net.Dialer{KeepAlive: -1}).DialContext
	}
	first := address
	if proxy != nil {
		first = proxyAddress(proxy)
	}
	ctx, cancel := context.WithTimeout(a.setup, a.patience)
	defer cancel()
	conn, err := dial(ctx, "tcp", first)
	if err != nil {
		return nil, err
	}

	a.conn = newMeter(conn, a.End)
	context.AfterFunc(a.ctx, func() {
		if _, failed := errors.AsType[broken](context.Cause(a.ctx)); failed {
			_ = conn.Close()
		} else {
			time.AfterFunc(FarewellTimeout, func() { _ = conn.Close() })
		}
	})
	a.watching.Go(a.watchSetup)
	if proxy == nil {
		return a.conn, nil
	}
	tunnelled, err := tunnel(a.ctx, a.conn, proxy, address)
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", first, err)
	}
	return tunnelled, nil
}

func (a *Attempt) watchSetup() {
	for a.setup.Err() == nil {
		left := a.patience - a.conn.read().silence
		if left <= 0 {
			a.End(errSilent)
			return
		}
		select {
		case <-time.After(left):
		case <-a.setup.Done():
		}
	}
	if errors.Is(a.setup.Err(), context.DeadlineExceeded) {
		a.End(fmt.Errorf("%w within dialTimeout", errSilent))
	}
}

// Hold says that the subscription is in place, and returns why the connection ended. Until
// then it calls ping as needed, which sends something that the broker answers.
func (a *Attempt) Hold(keepAlive time.Duration, onConnect func(), ping func(context.Context)) error {
	a.setupDone()
	defer func(since time.Time) { a.held = max(time.Since(since), 1) }(time.Now())
	a.config.Logger.Info("connected to the broker")
	if onConnect != nil {
		onConnect()
	}
	if keepAlive > 0 {
		a.keepAlive(keepAlive, ping)
	}
	<-a.ctx.Done()
	return context.Cause(a.ctx)
}

// Publishing returns the context for one publish, which ends with the connection. Its deadline,
// for a live broker that does not answer, leaves time for every byte that is ahead.
func (a *Attempt) Publishing(ctx context.Context, size int64) (_ context.Context, done func()) {
	ctx, cancel := context.WithTimeout(ctx, acknowledgeTimeout+time.Duration(a.publishing.Add(size))*slowestByte)
	detach := context.AfterFunc(a.ctx, cancel)
	return ctx, func() {
		detach()
		cancel()
		a.publishing.Add(-size)
	}
}

// finish releases everything, and returns the best reason for the attempt's end.
func (a *Attempt) finish(err error) error {
	if cause := context.Cause(a.ctx); errors.Is(cause, errSilent) {
		err = cause // The protocol has only seen its connection close.
	}
	a.End(net.ErrClosed)
	a.setupDone()
	if a.conn != nil {
		_ = a.conn.Conn.Close()
	}
	a.watching.Wait()
	return err
}
