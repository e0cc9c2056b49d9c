package uplink

import (
	"context"
	"fmt"
	"time"
)

// keepAlive returns when the attempt ends, and ends it if the link is dead.
func (a *Attempt) keepAlive(interval time.Duration, ping func(context.Context)) {
	// A ping may wait behind an upload, and the watch must go on meanwhile.
	wanted := make(chan struct{}, 1)
	defer close(wanted)
	a.watching.Go(func() {
		for range wanted {
			ctx, cancel := context.WithTimeout(a.ctx, interval)
			ping(ctx)
			cancel()
		}
	})

	watch := liveness{interval: interval}
	for a.ctx.Err() == nil {
		dead, pingNow, next := watch.judge(time.Now(), a.conn.read())
		if dead {
			a.End(fmt.Errorf("%w: nothing has arrived for %s", errSilent, watch.limit()))
			return
		}
		if pingNow {
			select {
			case wanted <- struct{}{}:
			default:
			}
		}
		select {
		case <-time.After(next):
		case <-a.ctx.Done():
		}
	}
}

// liveness judges a link by successive readings of its meter.
type liveness struct {
	interval         time.Duration
	previous         reading
	pinged, uploaded time.Time
}

func (l *liveness) limit() time.Duration { return l.interval * 3 / 2 }

// judge also returns when to look again.
func (l *liveness) judge(now time.Time, r reading) (dead, ping bool, next time.Duration) {
	// Only a backlog that shrinks is a sign of life: a dead proxy takes small writes too.
	if r.backlog && l.previous.backlog && r.delivered > l.previous.delivered {
		l.uploaded = now
	}
	l.previous = r
	untilDead := l.limit() - min(r.silence, now.Sub(l.uploaded))

	// The broker must hear from us once in each interval, and we from it.
	sincePing := now.Sub(l.pinged)
	untilPing := l.interval - min(r.sinceWrite, sincePing)
	if sincePing > r.silence {
		untilPing = min(untilPing, l.interval-r.silence)
	}
	if ping = untilPing <= 0; ping {
		l.pinged, untilPing = now, l.interval
	}
	const looksPerInterval = 8
	return untilDead <= 0, ping, min(untilDead, untilPing, l.interval/looksPerInterval)
}
