package uplink

import (
	"context"
	"io"
	"log/slog"
	"net"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const keepAlive = DefaultKeepAliveSeconds * time.Second

type dialFunc = func(context.Context, string, string) (net.Conn, error)

// echo dials a peer that answers each byte after a delay.
func echo(delay time.Duration) dialFunc {
	return func(context.Context, string, string) (net.Conn, error) {
		conn, peer := net.Pipe()
		go func() {
			for b := make([]byte, 1); ; {
				if _, err := peer.Read(b); err != nil {
					return
				}
				time.AfterFunc(delay, func() { _, _ = peer.Write(b) })
			}
		}()
		return conn, nil
	}
}

var outages = map[string]dialFunc{
	"refused":      func(context.Context, string, string) (net.Conn, error) { return nil, syscall.ECONNREFUSED },
	"black hole":   echo(24 * time.Hour),
	"dropped SYNs": unanswered,
}

func unanswered(ctx context.Context, _, _ string) (net.Conn, error) { //nolint:unparam // It is a dialFunc.
	<-ctx.Done()
	return nil, ctx.Err()
}

// connectAfter returns the simulated time until an attempt has made one round trip, or an hour.
func connectAfter(config Config) time.Duration {
	started := time.Now()
	ctx, stop := context.WithTimeout(context.Background(), time.Hour)
	defer stop()
	config.Logger = slog.New(slog.DiscardHandler)
	Keep(ctx, config, func(a *Attempt) error {
		conn, err := a.Dial("broker:1", nil)
		if err != nil {
			return err
		}
		_, _ = conn.Write([]byte{0})
		if _, err := conn.Read(make([]byte, 1)); err != nil {
			return err
		}
		return a.Hold(0, stop, nil)
	})
	return time.Since(started)
}

func outageOf(length time.Duration, broken dialFunc) Config {
	end := time.Now().Add(length)
	return Config{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
		if time.Now().Before(end) {
			return broken(ctx, network, address)
		}
		return echo(0)(ctx, network, address)
	}}
}

func TestTheEndOfAnOutageIsFoundSoon(t *testing.T) {
	for name, broken := range outages {
		synctest.Test(t, func(t *testing.T) {
			for length := time.Second / 4; length < 5*time.Minute; length += time.Second / 4 {
				limit := longestWait
				if length > time.Minute {
					limit = longPatience + firstWait
				}
				require.LessOrEqual(t, connectAfter(outageOf(length, broken))-length, limit, "%s for %s", name, length)
			}
		})
	}
}

func TestClientsComeBackSpreadOut(t *testing.T) {
	for name, broken := range outages {
		synctest.Test(t, func(t *testing.T) {
			const clients = 1000
			perSecond := make([]int, 60)
			for range clients {
				perSecond[connectAfter(outageOf(45*time.Second, broken))/time.Second]++
			}
			assert.Less(t, slices.Max(perSecond), clients/2, name)
		})
	}
}

func TestAVerySlowBrokerIsReachedInTheEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.Less(t, connectAfter(Config{Dial: echo(12 * time.Second)}), 2*time.Minute)
		assert.Equal(t, 40*time.Second, connectAfter(Config{Dial: echo(40 * time.Second), DialTimeout: &metav1.Duration{Duration: time.Minute}}))
	})
}

func TestOnlySilenceWhileReadingEndsALink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newAttempt(t.Context(), Config{Dial: outages["black hole"], Logger: slog.New(slog.DiscardHandler)}, shortPatience)
		conn, err := a.Dial("broker:1", nil)
		require.NoError(t, err)
		const busy = 10 * time.Minute
		time.AfterFunc(busy, func() { _, _ = io.Copy(io.Discard, conn) })
		pings := 0
		require.ErrorIs(t, a.finish(a.Hold(keepAlive, nil, func(context.Context) { pings++ })), errSilent)
		assert.Equal(t, busy+keepAlive*3/2, a.held)
		assert.InDelta(t, int(a.held/keepAlive), pings, 1, "the broker goes on hearing from us")
	})
}

func TestOnlyAShrinkingBacklogIsASignOfLife(t *testing.T) {
	for name, tc := range map[string]struct {
		backlog bool
		step    int64
		dead    bool
	}{
		"an upload moves":                {true, 100, false},
		"an upload is stuck":             {true, 0, true},
		"a dead proxy takes small sends": {false, 100, true},
	} {
		watch, now, r, dead := liveness{interval: keepAlive}, time.Now(), reading{backlog: tc.backlog}, false
		for ; r.silence < 3*keepAlive && !dead; r.silence += time.Second {
			r.delivered += tc.step
			dead, _, _ = watch.judge(now.Add(r.silence), r)
		}
		assert.Equal(t, tc.dead, dead, name)
	}
}
