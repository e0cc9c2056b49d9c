// Package inbox is the agent's rule for which specs to act on. It is pure: what is
// held and what arrives go in, and a verdict and the new state come out.
package inbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cloudevents/sdk-go/v2/event"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// Verdict is what the agent makes of a spec. Only Accepted changes anything.
type Verdict string

const (
	// Accepted means that the spec is newer than what is held.
	Accepted Verdict = "accepted"
	// Duplicate means that the held version came again.
	Duplicate Verdict = "duplicate"
	// Stale means that a higher version is held.
	Stale Verdict = "stale"
	// AfterDelete means that the bundle was deleted after this spec was made.
	AfterDelete Verdict = "after_delete"
	// Diverged means that the held version came again with other content, as from a restored hub.
	Diverged Verdict = "diverged"
	// Malformed means that the event cannot be read, or its spec is not valid.
	Malformed Verdict = "malformed"
	// Ignored means that the spec deletes another source's bundle. It gets no answer.
	Ignored Verdict = "ignored"
)

// Key identifies a bundle.
type Key string

// KeyOf returns a bundle's key. A source is a URI reference, and so has no NUL.
func KeyOf(h bundle.Header) Key { return Key(h.Source + "\x00" + h.ID) }

// Entry is what the agent holds of one bundle.
type Entry struct {
	// Spec is the newest version. A delete keeps the name of the version before it, and its rules unless it brings its own.
	Spec bundle.Spec `json:"spec"`
	// Settled means that the agent has acted on Spec. A settled delete is a tombstone.
	Settled bool `json:"settled,omitempty"`
	// Earlier lists what to act on first, oldest first: deletes that are not finished, and
	// versions that protect objects from a later one.
	Earlier []bundle.Spec `json:"earlier,omitempty"`
	// Lost means that Spec has only the header that the cluster records. There is nothing to act on.
	Lost bool `json:"lost,omitempty"`
}

// IsTombstone reports whether the bundle is deleted from the cluster.
func (e Entry) IsTombstone() bool { return e.Spec.IsDelete() && e.Settled }

// Read decodes an event from a source. A spec comes back with its defaults, and valid.
func Read(e event.Event) (codec.Message, error) {
	message, err := codec.Decode(e)
	spec, isSpec := message.(codec.Spec)
	if !isSpec {
		return message, err
	}
	// Go parses some times, such as one 24 hours from UTC, that it will not write.
	if _, err := json.Marshal([]time.Time{spec.Time, spec.DeletedAt}); err != nil {
		return nil, fmt.Errorf("the event's time or deletion time cannot be stored: %w", err)
	}
	// JSON would store another ID, under which the bundle is not found again.
	if !utf8.ValidString(spec.Source) || !utf8.ValidString(spec.ID) {
		return nil, errors.New("the event's source or resource ID is not UTF-8")
	}
	const maxCauses = 5
	bundle.Default(&spec.Work)
	if errs := bundle.ValidateReceived(spec.Spec); len(errs) > 0 {
		// Some come in the order of a map, and a resend or a replay must get the same words.
		slices.SortStableFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
		return nil, fmt.Errorf("invalid bundle: %w", errs[:min(len(errs), maxCauses)].ToAggregate())
	}
	return spec, nil
}

// Admit decides on a valid spec, and returns what to hold afterwards. Held is nil for a new bundle.
func Admit(held *Entry, in bundle.Spec) (Entry, Verdict) {
	if held == nil {
		return Entry{Spec: in}, Accepted
	}
	verdict := byVersion(held.Spec, in)
	fromStock := in.Digest() == "" && held.Spec.Digest() == ""
	if verdict != Accepted && held.Lost && (fromStock || restores(held.Spec, in)) {
		verdict = Accepted
	}
	if verdict != Accepted && fromStock && stockException(held.Spec, in) {
		verdict = Accepted
	}
	if verdict != Accepted {
		return *held, verdict
	}

	next := Entry{Spec: in, Earlier: slices.Clone(held.Earlier)}
	if in.IsDelete() || !held.Spec.IsDelete() {
		// The record on the spoke goes by name, and a stock source's delete may have none.
		next.Spec.Name = held.Spec.Name
	}
	switch {
	case in.IsDelete() && in.Work.DeleteOption == nil && len(in.Work.ManifestConfigs) == 0:
		next.Spec.Work = held.Spec.Work
		next.Spec.Work.Workload.Manifests = nil
	case !held.Settled && (held.Spec.IsDelete() || !bundle.CanSkip(held.Spec, in)):
		earlier := held.Spec
		earlier.Work.Workload.Manifests = nil
		next.Earlier = append(next.Earlier, earlier)
	}
	return next, Accepted
}

// Recover takes the version that the cluster records for a bundle as the least to accept. It
// returns what to hold in place of held, or nil if nothing in that is older, as it is unless state was lost.
func Recover(held *Entry, recorded bundle.Header) *Entry {
	lost := &Entry{Spec: bundle.Spec{Header: recorded}, Settled: true, Lost: true}
	switch {
	case held == nil:
		return lost
	case held.Spec.Digest() == "" && recorded.Digest() == "": // A stock source's versions need not rise.
		return nil
	case held.Spec.Version < recorded.Version:
		return lost
	case held.Spec.Version == recorded.Version && recorded.Digest() != "" && recorded.Digest() != held.Spec.Digest():
		return lost
	}
	// A late delete may have come before the cluster could be read.
	kept := *held
	kept.Earlier = slices.DeleteFunc(slices.Clone(held.Earlier), func(s bundle.Spec) bool { return s.IsDelete() && s.Version <= recorded.Version })
	if len(kept.Earlier) == len(held.Earlier) {
		return nil
	}
	return &kept
}

// restores reports whether in is the version that was lost. An older record has no digest.
func restores(lost, in bundle.Spec) bool {
	return in.Version == lost.Version && !in.IsDelete() && (lost.Digest() == "" || lost.Digest() == in.Digest())
}

func byVersion(held, in bundle.Spec) Verdict {
	switch {
	case in.Version > held.Version:
		return Accepted
	case held.IsDelete() && !in.IsDelete():
		return AfterDelete
	case in.Version < held.Version:
		return Stale
	case in.Digest() != held.Digest():
		return Diverged
	}
	return Duplicate
}

// stockException covers sources that send no digest. They need not raise the version
// for a change or a delete, may send none, and start again when a name is reused.
func stockException(held, in bundle.Spec) bool {
	if held.IsDelete() {
		return !in.IsDelete() && in.Time.After(held.DeletedAt)
	}
	if in.Version != held.Version {
		return in.Version == 0
	}
	return in.IsDelete() || !maps.Equal(in.Labels, held.Labels) || !equality.Semantic.DeepEqual(in.Work, held.Work)
}
