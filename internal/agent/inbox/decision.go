package inbox

import (
	"fmt"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// Decision is a verdict on a valid spec, with what it rests on.
type Decision struct {
	Spec bundle.Spec
	// Before is what was held, or nil, and After what is held now. After is empty if the spec is [Ignored].
	Before  *Entry
	After   Entry
	Verdict Verdict
}

// Decide is [Admit] for an agent that may have several sources. IDIsHeld says whether
// it holds a bundle with the spec's resource ID, from any of them.
func Decide(held *Entry, in bundle.Spec, idIsHeld bool) Decision {
	d := Decision{Spec: in, Before: held, Verdict: Ignored}
	// A stock source answers a request to all sources with a delete for each bundle of the others.
	if isForOther := held == nil && in.IsDelete() && in.Name == "" && idIsHeld; !isForOther {
		d.After, d.Verdict = Admit(held, in)
	}
	return d
}

// Reason explains the verdict in plain words.
func (d Decision) Reason() string {
	switch d.Verdict {
	case Ignored:
		return "it deletes a bundle that belongs to another source"
	case Duplicate:
		return fmt.Sprintf("version %d is already held", d.Spec.Version)
	case Stale:
		return fmt.Sprintf("the later version %d is already held", d.Before.Spec.Version)
	case AfterDelete:
		return fmt.Sprintf("version %d has deleted the bundle", d.Before.Spec.Version)
	case Diverged:
		return fmt.Sprintf("version %d is held with another digest, as when a hub is restored", d.Spec.Version)
	default:
		return d.whyAccepted()
	}
}

func (d Decision) whyAccepted() string {
	if d.Before == nil && d.Spec.IsDelete() {
		return "it deletes a bundle of which nothing is held"
	} else if d.Before == nil {
		return "no version is held yet"
	}
	held := d.Before.Spec
	switch isLater := d.Spec.Version > held.Version; {
	case d.Spec.IsDelete():
		return fmt.Sprintf("it deletes version %d", held.Version)
	case held.IsDelete():
		return fmt.Sprintf("it creates the bundle again, which version %d deleted", held.Version)
	case isLater:
		return fmt.Sprintf("it is later than version %d", held.Version)
	case d.Before.Lost:
		return fmt.Sprintf("the spec of version %d was lost", held.Version)
	case d.Spec.Version == held.Version:
		return "its content is new, and a source that sends no digest need not raise the version"
	}
	return "a source that sends no digest may send version 0 at any time"
}
