// Package replay runs a recording through the agent's own rules, and says what it makes of each event.
//
// What it prints depends on the recording alone. It keeps one spec and one status of each
// bundle and streams the rest, so its memory does not grow with the number of events.
package replay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Options narrow a replay. The zero value takes everything.
type Options struct {
	Cluster string
	// Bundle is a name or a resource ID.
	Bundle string
	Until  Until
}

// Until is the last line or the last moment to replay. It is the value of a flag.
type Until struct {
	line int
	time time.Time
}

// Set implements pflag.Value.
func (u *Until) Set(value string) error {
	if line, err := strconv.Atoi(value); err == nil && line > 0 {
		*u = Until{line: line}
	} else if at, err := time.Parse(time.RFC3339Nano, value); err == nil {
		*u = Until{time: at}
	} else {
		return errors.New("give a line number, or a time such as 2026-03-01T12:00:00Z")
	}
	return nil
}

// Type implements pflag.Value.
func (*Until) Type() string { return "line|time" }

func (u *Until) String() string {
	if u.line > 0 {
		return strconv.Itoa(u.line)
	}
	return formatTime(u.time)
}

// isPassedBy compares times as they are printed. A header has the time of the export, not of the events.
func (u *Until) isPassedBy(item recording.Item) bool {
	if u.line > 0 {
		return item.Number > u.line
	}
	return !u.time.IsZero() && item.Header == nil && item.Time.Truncate(time.Millisecond).After(u.time)
}

// Run replays a recording to out. Having replayed the rest, it fails if a line cannot be read.
// If ctx ends or Until is reached, one read of r may outlast it.
func Run(ctx context.Context, r io.Reader, options Options, out Printer) error {
	p := newPlayer(options, out)
	err := p.play(ctx, r)
	return p.finish(p.report(), err)
}

// player is the agent of each cluster in a recording, without its I/O.
type player struct {
	Options
	out Printer
	// onHeld, if set, is given each spec that a selected bundle's agent comes to hold.
	onHeld func(*tracked, bundle.Spec)

	clusters map[string]*cluster
	summary  Summary
	// part counts the headers. Each part may have its own tokens for Secrets.
	part       int
	isRedacted bool
	isMatched  bool
	firstBad   int
}

func newPlayer(options Options, out Printer) *player {
	return &player{Options: options, out: out, clusters: map[string]*cluster{}, summary: Summary{Verdicts: map[string]int{}}}
}

func (p *player) play(ctx context.Context, r io.Reader) error {
	for events, err := range decodeAll(ctx, r) {
		for _, e := range events {
			if p.Until.isPassedBy(e.Item) {
				p.summary.StoppedBefore = e.Number
				return nil
			}
			p.take(e)
			if p.onHeld != nil && ctx.Err() != nil {
				return ctx.Err()
			}
		}
		if err = errors.Join(err, p.out.flush()); err != nil {
			return err
		}
	}
	return nil
}

// finish prints the end. After a failure that is only what the format needs to be whole.
func (p *player) finish(report Report, err error) error {
	if err == nil {
		err = p.checkMatched()
	}
	if err != nil {
		return errors.Join(err, p.out.abort(err))
	}
	if err = p.out.end(report); err == nil && p.summary.BadLines == 1 {
		err = fmt.Errorf("line %d cannot be read; the rest was replayed", p.firstBad)
	} else if err == nil && p.summary.BadLines > 1 {
		err = fmt.Errorf("%d lines cannot be read, the first being line %d; the rest was replayed", p.summary.BadLines, p.firstBad)
	}
	return err
}

func (p *player) checkMatched() error {
	scope := "it"
	if p.summary.StoppedBefore > 0 {
		scope = fmt.Sprintf("what comes before line %d", p.summary.StoppedBefore)
	}
	switch {
	case p.isMatched:
	case p.Bundle != "" && p.Cluster != "":
		return fmt.Errorf("%s has no event of bundle %q on cluster %q", scope, p.Bundle, p.Cluster)
	case p.Bundle != "":
		return fmt.Errorf("%s has no event of bundle %q", scope, p.Bundle)
	case p.Cluster != "":
		return fmt.Errorf("%s has no event of cluster %q", scope, p.Cluster)
	}
	return nil
}

func (p *player) selects(cluster, name, id string) bool {
	return (p.Cluster == "" || p.Cluster == cluster) && (p.Bundle == "" || p.Bundle == name || p.Bundle == id)
}

// emit prints a step, if the options select it.
func (p *player) emit(s Step) {
	switch {
	case s.Cluster == "" && s.Verdict == "": // It is about the recording.
	case p.selects(s.Cluster, s.Bundle, s.ID):
		p.isMatched = true
	case s.ID != "" || s.Verdict != "" || !p.cluster(s.Cluster).hasSelected:
		return
	}
	if s.Verdict != "" {
		p.summary.Verdicts[string(s.Verdict)]++
	}
	p.summary.Anomalies += len(s.Anomalies)
	p.out.step(s)
}
