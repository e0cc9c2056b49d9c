package rollout

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const problemsShown = 10

// Members returns how each cluster of a set stands now.
func Members(ctx context.Context, s *store.Store, name string) (v1alpha1.Members, error) {
	all := v1alpha1.Members{Items: []v1alpha1.Member{}}
	roll, err := s.ReadRoll(ctx, name)
	if err != nil {
		return all, err
	}
	for _, stage := range stagesOf(roll.Set, roll.Members, time.Now()) {
		for _, m := range stage.members {
			all.Items = append(all.Items, stage.show(roll.Set, m))
		}
	}
	return all, nil
}

func (d *decider) total() (n v1alpha1.MemberCounts) {
	for _, s := range d.stages {
		c := s.counts
		n = v1alpha1.MemberCounts{
			Total: n.Total + c.Total, Pending: n.Pending + c.Pending, Updating: n.Updating + c.Updating, Healthy: n.Healthy + c.Healthy,
			Failed: n.Failed + c.Failed, Offline: n.Offline + c.Offline, Blocked: n.Blocked + c.Blocked,
		}
	}
	return n
}

func describe(n v1alpha1.MemberCounts) string {
	parts := []string{fmt.Sprintf("%d of %d healthy", n.Healthy, n.Total)}
	for _, other := range []struct {
		count int
		word  string
	}{{n.Updating, "updating"}, {n.Pending, "pending"}, {n.Failed, "failed"}, {n.Blocked, "blocked"}, {n.Offline, "offline"}} {
		if other.count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", other.count, other.word))
		}
	}
	return strings.Join(parts, ", ")
}

func (d *decider) progress() *v1alpha1.Progress {
	p := &v1alpha1.Progress{ObservedGeneration: d.set.Generation, Clusters: d.total(), Message: d.message()}
	if d.set.UndoneHalt != "" {
		p.Message += fmt.Sprintf("; revision %d was undone because %s", d.set.Undone, d.set.UndoneHalt)
	}
	for i, s := range d.stages {
		p.Stages = append(p.Stages, v1alpha1.StageStatus{Name: s.name, State: d.stateOf(i), Clusters: s.counts})
	}
	for _, state := range []v1alpha1.MemberState{v1alpha1.MemberFailed, v1alpha1.MemberBlocked} {
		for _, s := range d.stages {
			for _, m := range s.members {
				if m.state == state && len(p.Problems) < problemsShown {
					p.Problems = append(p.Problems, s.show(d.set, m))
				}
			}
		}
	}
	return p
}

func (d *decider) stateOf(index int) v1alpha1.StageState {
	switch current := d.current(); {
	case index < current:
		return v1alpha1.StagePassed
	case index > current:
		return v1alpha1.StageWaiting
	case d.set.Halt != "":
		return v1alpha1.StageHalted
	case d.set.Soak.Stage == d.stages[index].name:
		return v1alpha1.StageSoaking
	}
	return v1alpha1.StageRolling
}

func (d *decider) message() string {
	set, current := d.set, d.current()
	switch {
	case set.Deleting:
		return "its bundles are being deleted"
	case set.Halt != "":
		return set.Halt
	case d.total().Total == 0:
		return "its selector matches no cluster"
	case current == len(d.stages):
		return describe(d.total())
	}
	s := d.stages[current]
	switch n := s.counts; {
	case set.Paused:
		return fmt.Sprintf("paused in stage %s: %s", s.name, describe(n))
	case d.holding:
		return "the hub has just started, and waits for its agents to report"
	case n.Total == 0:
		return fmt.Sprintf("stage %s needs one success, and has no cluster; label one, or remove the stage", s.name)
	case n.Healthy+n.Updating+n.Pending == 0:
		return fmt.Sprintf("stage %s needs one success: %s", s.name, describe(n))
	case s.concurrency != nil && n.Updating == 0 && n.Pending > 0 && s.slots() <= 0:
		return fmt.Sprintf("stage %s has no success, and %d went offline after they were given the revision; it waits for one of them, or a higher maxConcurrency", s.name, s.silent)
	case d.isSoaking(s):
		return fmt.Sprintf("stage %s soaks until %s: %s", s.name, set.Soak.Since.Add(s.soak).UTC().Format(time.RFC3339), describe(n))
	}
	return fmt.Sprintf("stage %s: %s", s.name, describe(s.counts))
}
