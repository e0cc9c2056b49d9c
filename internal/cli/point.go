package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// point is the value of a flag that names a place in the hub's log, in the form that the API takes. It is empty if not given.
type point string

const pointHelp = "a sequence number, a time such as 2026-03-01T03:00:00Z, or an age such as 90m or 2d"

func (p *point) String() string { return string(*p) }
func (p *point) Type() string   { return "SEQ|TIME" }

func (p *point) Set(value string) error { return p.read(value, time.Now()) }

// read takes no time without a zone: the hub prints UTC, and the user's watch may not.
func (p *point) read(value string, now time.Time) error {
	if _, err := strconv.ParseUint(value, 10, 63); err == nil {
		*p = point(value)
		return nil
	}
	at, err := time.Parse(time.RFC3339, strings.Replace(value, " ", "T", 1))
	if err != nil {
		ago, isAge := parseAge(value)
		if !isAge {
			return errors.New("give " + pointHelp + "; a time needs its zone")
		}
		at = now.Add(-ago)
	}
	*p = point(at.UTC().Format(time.RFC3339Nano))
	return nil
}

func parseAge(text string) (time.Duration, bool) {
	const day, mostDays = 24 * time.Hour, 36_500
	text = strings.TrimPrefix(strings.TrimSuffix(text, " ago"), "-")
	if days, inDays := strings.CutSuffix(text, "d"); inDays {
		n, err := strconv.ParseUint(days, 10, 16)
		return time.Duration(n) * day, err == nil && n <= mostDays
	}
	ago, err := time.ParseDuration(text)
	return ago, err == nil && ago >= 0
}

func registerSpan(flags *pflag.FlagSet, since, until *point) {
	flags.Var(since, "since", "start here: "+pointHelp)
	flags.Var(until, "until", "end here")
}
