package web

import (
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/standing"
)

var templateFuncs = template.FuncMap{
	"tone": toneOf, "count": standing.Count, "plural": standing.Plural, "clip": clip, "capital": capital,
	"memberTone": memberTone, "segments": segmentsOf, "tally": standing.Tally,
	"setPath":     func(name string) string { return pathOf(store.Scope{Set: name}) },
	"iso":         func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"utc":         func(layout string, t time.Time) string { return t.UTC().Format(layout) },
	"clusterPath": func(name string) string { return pathOf(store.Scope{Cluster: name}) },
}

// tone is the class that gives a state its colour and its shape.
type tone string

const (
	good  tone = "good"
	busy  tone = "busy"
	bad   tone = "bad"
	odd   tone = "odd"
	away  tone = "away"
	idle  tone = "idle"
	plain tone = "plain"
)

// tones has the words of package standing, of kstatus, of timelines and of rollouts.
var tones = map[string]tone{
	"True": good, "Current": good, "Connected": good, "Healthy": good, "healthy": good, "applied": good, "connected": good,
	"Pending": busy, "InProgress": busy, "Deleting": busy, "Terminating": busy, "Behind": busy, "drift": busy, "lost": busy,
	"False": bad, "Failed": bad, "NotFound": bad, "Unhealthy": bad, "failed": bad, "unhealthy": bad,
	"Diverged": odd, "diverged": odd, "restore": odd,
	"Offline": away, "NeverHeard": away, "Unknown": away, "NotKept": away, "Deleted": away, "disconnected": away,
	"Complete": good, "Passed": good, "Progressing": busy, "Rolling": busy, "Soaking": busy, "Updating": busy,
	"Halted": bad, "Blocked": odd, "Paused": away, "Waiting": idle,
}

// toneOf goes by the first word, as in "Pending (v1: Current)".
func toneOf(state string) tone {
	word, _, _ := strings.Cut(state, " ")
	if t, known := tones[word]; known {
		return t
	}
	return plain
}

func clip(bytes int, text string) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "…"
}

func capital(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// some is the start of a list that may be too long to show.
type some[T any] struct {
	Items []T
	More  int
}

func firstOf[T any](all []T, limit int) some[T] {
	limit = min(limit, len(all))
	return some[T]{all[:limit], len(all) - limit}
}
