package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	defaultDeadline = 10 * time.Minute
	// onlyStage names the stage of a rollout that has no others.
	onlyStage = "all"
	unlimited = math.MaxInt
)

// stage is a part of the fleet as it stands at one moment.
type stage struct {
	name           string
	selector       labels.Selector
	concurrency    *intstr.IntOrString
	budget         *intstr.IntOrString
	soak, deadline time.Duration

	members []member
	counts  v1alpha1.MemberCounts
	// overdue counts the failures that only a deadline has made.
	overdue int
	// silent counts those that were given the revision, and went offline before they were healthy.
	silent int
}

type member struct {
	*store.Member
	state v1alpha1.MemberState
	// started is when the deadline of one that is updating began.
	started time.Time
	overdue bool
}

// stagesOf sorts the selected members into stages, and judges each.
func stagesOf(set *store.Set, members []*store.Member, now time.Time) []*stage {
	stages, hasRest := emptyStages(set)
	for _, s := range stages {
		s.members = make([]member, 0, len(members)/len(stages))
	}
	for _, m := range members {
		if m.Selected {
			stages[slices.IndexFunc(stages, func(s *stage) bool { return s.selector.Matches(labels.Set(m.Labels)) })].add(set, m, now)
		}
	}
	if last := len(stages) - 1; hasRest && stages[last].counts.Total == 0 {
		return stages[:last]
	}
	return stages
}

// emptyStages ends with one that selects every cluster. HasRest means that the rollout does not name that one.
func emptyStages(set *store.Set) (stages []*stage, hasRest bool) {
	var shared v1alpha1.Gates
	var named []v1alpha1.Stage
	if set.IsGated() {
		shared, named = set.Rollout.Gates, set.Rollout.Stages
		shared.MaxFailures = cmp.Or(shared.MaxFailures, new(intstr.FromInt32(0)))
	} else if set.Rollout != nil {
		shared.ProgressDeadline = set.Rollout.ProgressDeadline
	}
	if len(named) == 0 {
		named = []v1alpha1.Stage{{Name: onlyStage}}
	} else if hasRest = !store.SelectorOf(named[len(named)-1].Selector).Empty(); hasRest {
		named = append(slices.Clone(named), v1alpha1.Stage{Name: v1alpha1.RestStage})
	}
	for _, s := range named {
		stages = append(stages, &stage{
			name: s.Name, selector: store.SelectorOf(s.Selector),
			concurrency: cmp.Or(s.MaxConcurrency, shared.MaxConcurrency), budget: cmp.Or(s.MaxFailures, shared.MaxFailures),
			soak:     durationOr(cmp.Or(s.Soak, shared.Soak), 0),
			deadline: durationOr(cmp.Or(s.ProgressDeadline, shared.ProgressDeadline), defaultDeadline),
		})
	}
	return stages, hasRest
}

func durationOr(d *v1alpha1.Duration, otherwise time.Duration) time.Duration {
	if d == nil {
		return otherwise
	}
	value, _ := d.Parse() // The store takes no other than a valid one.
	return value
}

// hasTarget reports whether a member's bundle is of the newest revision, and may be sent.
func hasTarget(c store.Course, m *store.Member) bool {
	return m.Origin.Template == c.Target.Template && !isWithdrawn(c, m)
}

func isWithdrawn(c store.Course, m *store.Member) bool {
	return !m.Received && c.Withdraws(m.Origin, m.Held)
}

func (s *stage) add(set *store.Set, stored *store.Member, now time.Time) {
	m, n := member{Member: stored}, &s.counts
	var count *int
	switch has := hasTarget(set.Course, stored); {
	case m.Obstacle != "":
		m.state, count = v1alpha1.MemberBlocked, &n.Blocked
	case has && m.Failed && !m.Outdated: // It stays a failure if the cluster has since gone silent, perhaps for that very reason.
		m.state, count = v1alpha1.MemberFailed, &n.Failed
	case !m.Reachable:
		if m.state, count = v1alpha1.MemberOffline, &n.Offline; has && !m.Healthy {
			s.silent++
		}
	case !has:
		m.state, count = v1alpha1.MemberPending, &n.Pending
	case m.Outdated:
		m.state, count, m.started = v1alpha1.MemberUpdating, &n.Updating, now
	case m.Healthy:
		m.state, count = v1alpha1.MemberHealthy, &n.Healthy
	default:
		m.state, count, m.started = v1alpha1.MemberUpdating, &n.Updating, latest(m.Since, m.LinkSince, set.Resumed)
		if m.overdue = now.Sub(m.started) >= s.deadline; m.overdue {
			m.state, count = v1alpha1.MemberFailed, &n.Failed
			s.overdue++
		}
	}
	*count++
	n.Total++
	s.members = append(s.members, m)
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// limit takes a percentage of the clusters that can take part now, or a fleet that is mostly away would have no limit at all.
func (s *stage) limit(amount *intstr.IntOrString, roundUp bool) int {
	if amount == nil {
		return unlimited
	}
	return v1alpha1.Amount(*amount, s.counts.Total-s.counts.Offline-s.counts.Blocked, roundUp)
}

// slots is how many more may start now. One that goes offline frees its slot, but until the
// stage has a success only for one more wave, since the revision may be what cuts them off.
func (s *stage) slots() int {
	limit := s.limit(s.concurrency, true)
	if s.counts.Healthy == 0 {
		limit = min(limit, 2*limit-s.silent)
	}
	return limit - s.counts.Updating
}

// isSettled reports whether the stage has its success, and nothing to wait for.
func (s *stage) isSettled() bool {
	return s.counts.Healthy > 0 && s.counts.Pending+s.counts.Updating == 0
}

// hasLapsed reports whether what was healthy when the soak began has ceased to be. A cluster that has come since only has to catch up.
func (s *stage) hasLapsed(since time.Time) bool {
	return s.counts.Healthy == 0 || slices.ContainsFunc(s.members, func(m member) bool {
		return m.state == v1alpha1.MemberUpdating && (m.WasHealthy || !m.started.After(since))
	})
}

func (s *stage) show(set *store.Set, m member) v1alpha1.Member {
	shown := v1alpha1.Member{Cluster: m.Cluster, Stage: s.name, State: m.state, Revision: m.Origin.Revision}
	switch m.Origin.Template {
	case set.Target.Template:
		shown.Revision = set.Target.Revision
	case set.Stable.Template:
		shown.Revision = set.Stable.Revision
	}
	switch {
	case m.state == v1alpha1.MemberBlocked:
		shown.Message = m.Obstacle
	case m.overdue:
		shown.Message = fmt.Sprintf("not healthy within its deadline of %s: %s", s.deadline, m.Message)
	case isWithdrawn(set.Course, m.Member):
		shown.Message = "this revision is withdrawn, and is not sent"
	case m.state == v1alpha1.MemberFailed, m.state == v1alpha1.MemberUpdating:
		shown.Message = m.Message
	}
	return shown
}
