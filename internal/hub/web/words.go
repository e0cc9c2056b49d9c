package web

import (
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spokewire/spokewire/internal/hub/store"
)

var templateFuncs = template.FuncMap{
	"tone": toneOf, "count": count, "plural": plural, "clip": clip, "capital": capital,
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
	plain tone = "plain"
)

// tones has the words of package standing, of kstatus, and of timelines.
var tones = map[string]tone{
	"True": good, "Current": good, "Connected": good, "Healthy": good, "healthy": good, "applied": good, "connected": good,
	"Pending": busy, "InProgress": busy, "Deleting": busy, "Terminating": busy, "Behind": busy, "drift": busy, "lost": busy,
	"False": bad, "Failed": bad, "NotFound": bad, "Unhealthy": bad, "failed": bad, "unhealthy": bad,
	"Diverged": odd, "diverged": odd, "restore": odd,
	"Offline": away, "NeverHeard": away, "Unknown": away, "NotKept": away, "Deleted": away, "disconnected": away,
}

// toneOf goes by the first word, as in "Pending (v1: Current)".
func toneOf(state string) tone {
	word, _, _ := strings.Cut(state, " ")
	if t, known := tones[word]; known {
		return t
	}
	return plain
}

// count groups thousands.
func count(n int) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return count(n) + " " + noun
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
