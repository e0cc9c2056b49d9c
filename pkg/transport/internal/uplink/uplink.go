// Package uplink keeps a connection to a broker up, whatever is spoken on it. It
// paces attempts, gives up on those that hang, and notices a link that has gone silent.
package uplink

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"regexp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultKeepAliveSeconds is short enough to notice a dead link in half a minute.
const DefaultKeepAliveSeconds = 20

// ErrAgain asks for the next attempt at once, and is not logged.
var ErrAgain = errors.New("try again at once")

// Config is what every attempt needs.
type Config struct {
	// Dial, if set, replaces the TCP dialer.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// DialTimeout, if set, is the only bound on an attempt.
	DialTimeout *metav1.Duration
	Logger      *slog.Logger
	// OnEnd, if set, is told why each attempt has ended.
	OnEnd func(error)
}

// Keep calls serve for one attempt after another until ctx ends. Serve returns why its
// attempt ended, which is logged once per cause.
func Keep(ctx context.Context, config Config, serve func(*Attempt) error) {
	var pace pace
	for reported := ""; ; {
		a := newAttempt(ctx, config, pace.patience())
		err := a.finish(serve(a))
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, ErrAgain) {
			continue
		}
		if config.OnEnd != nil {
			config.OnEnd(err)
		}
		if cause := rootCause(err); a.held > 0 || cause != reported {
			config.Logger.Warn("no connection to the broker; trying again", "error", err)
			reported = cause
		}
		select {
		case <-time.After(pace.after(time.Since(a.started), a.held)):
		case <-ctx.Done():
			return
		}
	}
}

// rootCause leaves out what differs between attempts, such as the local port and the time.
func rootCause(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return digits.ReplaceAllString(err.Error(), "")
}

var digits = regexp.MustCompile(`[0-9]+`)
