package store

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Member is what a rollout needs to know of a cluster that a set selects, or has a bundle on.
// It holds for one generation of the set.
type Member struct {
	Cluster  string
	Labels   map[string]string
	Selected bool
	// Reachable means that its agent is connected, or may be. LinkSince is when that last changed.
	Reachable bool
	LinkSince time.Time
	// Obstacle says why it cannot be given the set's newest revision.
	Obstacle string

	// Origin is zero unless it has a bundle that is the set's to change, and Held is what its agent last received.
	Origin, Held Origin
	Received     bool
	// Since is when that bundle last had to start on its way.
	Since time.Time
	// Outdated means that the cluster's values have changed since.
	Outdated bool
	// CanStart means that it has no bundle and the stable revision fits it, or a delete that can be called off.
	CanStart bool
	// CanRevert means that its bundle has something to go back to.
	CanRevert bool
	Outcome
	// WasHealthy means that this roll has seen it healthy at its present template.
	WasHealthy bool

	// basis changes with all that a move depends on.
	basis memberBasis
	// cluster need not be read again for each status.
	cluster *cluster
}

type memberBasis struct {
	version                    int32
	exists, received, diverged bool
	cluster                    int64
}

// Outcome is what a cluster has reported of its bundle's version. If it is neither, that is on its way.
type Outcome struct {
	Healthy, Failed bool
	Message         string
}

// seat is a cluster with its bundle of a set's name.
type seat struct {
	cluster *cluster
	bundle  *Bundle
	site    placeholder.Site
}

// roster reads the members of one set.
type roster struct {
	set       *Set
	selector  labels.Selector
	templates templates
}

func newRoster(set *Set) *roster { return &roster{set, SelectorOf(set.Selector), templates{}} }

// isOwned reports whether a set has written the bundle's version. That is the set of the same name.
func (b *Bundle) isOwned() bool {
	return b.Exists && !b.Current.Delete && b.Current.Origin != (Origin{})
}

// awaitsDelete reports whether the cluster has yet to hear of the bundle's delete.
func (b *Bundle) awaitsDelete() bool { return b.Exists && b.Current.Delete && !b.Received }

// member returns nil for a cluster that is none.
func (r *roster) member(v view, c *cluster) (*Member, seat, error) {
	s := seat{cluster: c}
	if !c.Exists || c.Removal != "" {
		return nil, s, nil
	}
	b, err := v.sharedBundle(c.Name, r.set.Name)
	selected := c.isSelectedBy(r.selector)
	if s.bundle = b; err != nil || (!selected && (!b.isOwned() || b.Diverged != nil)) {
		return nil, s, err
	}
	m := &Member{
		Cluster: c.Name, Labels: c.Metadata.Labels, Selected: selected, Obstacle: b.obstacleToSet(c),
		Reachable: c.Presence.Link == Online || c.Presence.Link == NoHeartbeat, LinkSince: c.LinkSince,
		basis: memberBasis{b.Current.Version, b.Exists, b.Received, b.Diverged != nil, c.Seq}, cluster: c,
	}
	if s.site, err = v.site(c); err != nil || m.Obstacle != "" {
		return m, s, err
	}
	return m, s, r.describe(v, m, s)
}

// obstacleToSet says why no set may write the bundle, if that is so.
func (b *Bundle) obstacleToSet(c *cluster) string {
	switch {
	case !b.Exists:
	case b.Diverged != nil:
		return fmt.Sprintf(`its bundle has diverged; see "hub explain %s --cluster %s"`, b.Name, b.Cluster)
	case b.Current.Delete:
		// Our agent takes a later version in place of a delete, which spares a site that was away meanwhile.
		if b.Current.Origin == (Origin{}) || c.Presence.Link == NoHeartbeat {
			return "its bundle of this name is still being deleted"
		}
	case !b.isOwned() && b.Metadata.Labels[v1alpha1.SetLabel] != b.Name:
		return fmt.Sprintf("it has a bundle of this name that is not the set's; delete that, or hand it over with the label %s=%s", v1alpha1.SetLabel, b.Name)
	}
	return ""
}

func (r *roster) describe(v view, m *Member, s seat) error {
	b := s.bundle
	target, err := r.templates.fit(v, r.set.Target, s.site)
	if err != nil {
		return err
	} else if target.misfit != nil {
		m.Obstacle = target.misfit.Error()
	}
	stableFits := false
	if r.set.Stable != (Origin{}) && (!b.Received || !b.isOwned()) {
		stable, err := r.templates.fit(v, r.set.Stable, s.site)
		if err != nil {
			return err
		}
		stableFits = stable.misfit == nil
	}
	held := r.set.heldOf(b)
	if !stableFits && !b.Received { // Only then may a revert need a version that is erased.
		back, err := v.heldRevision(b, held)
		if err != nil {
			return err
		}
		held.Version = back.Version
	}
	if !b.isOwned() {
		isVacant := !b.Exists || b.Current.Delete
		if m.CanStart = (stableFits && isVacant) || (b.awaitsDelete() && held.Version != 0); !isVacant && m.Obstacle == "" {
			m.Obstacle, err = v.obstacleToTakeover(b, target)
		}
		return err
	}

	own := target
	if b.Current.Origin.Template != target.origin.Template {
		own, err = r.templates.fit(v, b.Current.Origin, s.site)
	}
	m.Origin, m.Held, m.Received, m.CanRevert = b.Current.Origin, held.Origin, b.Received, stableFits || held.Version != 0
	m.Outdated, m.Outcome = own.misfit == nil && own.values.Hash != b.Current.Values, v.outcome(b)
	if m.Since = b.Current.Time; b.MissingSince.After(m.Since) {
		m.Since = b.MissingSince
	}
	return err
}

func (v view) outcome(b *Bundle) Outcome {
	switch {
	case b.Obstacle.Message != "" && b.Obstacle.Current == b.Current.Version:
		return Outcome{Failed: true, Message: b.Obstacle.Message}
	case !b.MissingSince.IsZero() || !Evaluates(b.Report.Status, b.Current.Version):
		return Outcome{Message: "its agent has not reported on it"}
	}
	// The message goes into the set's events, which are shown as they are. A stored status quotes no Secret.
	o := outcomeOf(b.Report.Status, b.Current.Version)
	o.Message = fmt.Sprintf("%.400s", o.Message)
	return o
}

// outcomeOf takes a status that evaluates the version. Progressing and Degraded come from condition rules, and count as in OCM.
func outcomeOf(status workv1.ManifestWorkStatus, version int32) Outcome {
	holds := func(conditionType string, want metav1.ConditionStatus) *metav1.Condition {
		if c := meta.FindStatusCondition(status.Conditions, conditionType); c != nil && c.ObservedGeneration == int64(version) && c.Status == want {
			return c
		}
		return nil
	}
	if c := holds(workv1.WorkApplied, metav1.ConditionFalse); c != nil {
		return Outcome{Failed: true, Message: c.Message}
	}
	if c := holds(workv1.WorkDegraded, metav1.ConditionTrue); c != nil && holds(workv1.WorkProgressing, metav1.ConditionFalse) == nil {
		return Outcome{Failed: true, Message: c.Message}
	}
	health := HealthOf(status)
	if health == nil || health.ObservedGeneration != int64(version) || holds(workv1.WorkApplied, metav1.ConditionTrue) == nil {
		return Outcome{Message: "its agent has not reported on its health"}
	} else if health.Status != metav1.ConditionTrue {
		return Outcome{Failed: bundle.HealthOf(*health) == "Failed", Message: health.Message}
	}
	for _, unsettled := range []string{workv1.WorkProgressing, bundle.ConditionContested} {
		if c := holds(unsettled, metav1.ConditionTrue); c != nil {
			return Outcome{Message: c.Message}
		}
	}
	return Outcome{Healthy: true}
}
