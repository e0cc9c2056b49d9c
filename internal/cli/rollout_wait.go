package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/standing"
)

var errSetDeleted = errors.New("it is being deleted")

// progressOf says in one line where a rollout stands.
func progressOf(set *v1alpha1.BundleSet) string {
	s := set.Status
	line := fmt.Sprintf("%s revision %d", title(set), s.Revision)
	if !standing.IsCurrent(set) {
		return line + ": the hub has not looked at its clusters yet"
	}
	line += ": " + string(s.Phase)
	if len(s.Stages) > 1 && s.Phase != v1alpha1.Complete { // The message counts one stage.
		line += fmt.Sprintf(" (%d of %d healthy)", s.Clusters.Healthy, s.Clusters.Total)
	}
	return line + ": " + s.Message
}

// rolloutEnded is true once every cluster that can have the revision has answered, or the rollout has failed.
func rolloutEnded(set *v1alpha1.BundleSet) (bool, error) {
	s := set.Status
	if s.Phase == v1alpha1.Deleting {
		return true, errSetDeleted
	} else if s.Phase == v1alpha1.Halted && standing.IsCurrent(set) {
		return true, fmt.Errorf(`revision %d has halted; apply a fix, or see "hub rollout undo --help" and "hub rollout resume --help"`, s.Revision)
	}
	return standing.IsCurrent(set) && isComplete(set) && s.Clusters.Updating+s.Clusters.Pending == 0, nil
}

// isComplete also holds while such a set is paused.
func isComplete(set *v1alpha1.BundleSet) bool {
	return meta.IsStatusConditionTrue(set.Status.Conditions, v1alpha1.SetComplete)
}

// awaitRollout shows progress once the wait has lasted for quiet. It returns the last state that it saw.
func (c *client) awaitRollout(ctx context.Context, set *v1alpha1.BundleSet, quiet time.Duration, ended func(*v1alpha1.BundleSet) (bool, error)) (*v1alpha1.BundleSet, error) {
	watchCtx, stop := context.WithCancel(ctx)
	defer stop()
	states := make(chan *v1alpha1.BundleSet)
	go follow(watchCtx, c, c.setTarget(set.Name), set.ResourceVersion, states)

	for silence, shown := time.After(quiet), ""; ; {
		if done, err := ended(set); done {
			return set, err
		}
		if line := progressOf(set); silence == nil && line != shown {
			printLine(c.progress, "%s", line)
			shown = line
		}
		select {
		case now := <-states:
			if now != nil && now.Status.Phase == v1alpha1.Halted { // An automatic undo follows in the same commit.
				if stored, err := c.getSet(ctx, now.Name); err == nil {
					now = stored
				}
			}
			if now == nil || now.UID != set.UID {
				return set, errSetDeleted
			}
			set = now
		case <-silence:
			silence = nil
		case <-ctx.Done():
			return set, context.Cause(ctx)
		}
	}
}

// isStuck is true of a rollout that only a cluster's recovery, or a person, can bring to a good end.
func isStuck(set *v1alpha1.BundleSet) bool {
	s := set.Status
	if !standing.IsCurrent(set) {
		return false
	} else if isComplete(set) {
		return s.Clusters.Updating+s.Clusters.Pending == 0 && s.Clusters.Failed+s.Clusters.Blocked > 0
	}
	return slices.ContainsFunc(s.Stages, func(stage v1alpha1.StageStatus) bool {
		return stage.State == v1alpha1.StageRolling && stage.Clusters.Healthy+stage.Clusters.Updating+stage.Clusters.Pending == 0
	})
}

// awaitRevision is --wait for a set. It is content only with the revision that was stored, on every cluster that is not offline.
// As with a bundle, a failure may pass, so it bears being stuck: for patience, or without end if that is 0.
func (c *client) awaitRevision(ctx context.Context, w io.Writer, output outputFormat, stored *outcome, patience time.Duration) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	giveUp := time.AfterFunc(math.MaxInt64, func() { cancel(fmt.Errorf("%w after %s without progress", errTimedOut, patience)) })
	defer giveUp.Stop()
	wasStuck := false
	set, err := c.awaitRollout(ctx, stored.object.(*v1alpha1.BundleSet), quietFor, func(now *v1alpha1.BundleSet) (bool, error) {
		done, err := rolloutEnded(now)
		stuck := isStuck(now)
		switch s := now.Status; {
		case s.Revision != stored.Revision && s.UndoneRevision == stored.Revision:
			_, err = c.undone(ctx, now)
		case s.Revision != stored.Revision:
			err = fmt.Errorf("revision %d has replaced revision %d", s.Revision, stored.Revision)
		case err != nil:
		case !stuck:
			giveUp.Stop()
		case s.Clusters.Blocked > 0:
			err = errors.New("not every cluster can be given it")
		case !wasStuck && patience > 0:
			giveUp.Reset(patience)
		}
		wasStuck = stuck
		return err != nil || (done && !stuck), err
	})
	stored.Status = &set.Status
	counts := set.Status.Clusters
	switch {
	case err != nil && set.Status.Revision == stored.Revision:
		return fmt.Errorf("%s is not rolled out: %w\n%s%s", title(set), err, printable.Line(progressOf(set)), problemsOf(set))
	case err != nil:
		return fmt.Errorf("%s is not rolled out: %w", title(set), err)
	case counts.Offline > 0:
		c.warn(`%s: %s offline, and will get it on return; "hub rollout status %s --all" lists them`, title(set), standing.Plural(counts.Offline, "cluster"), set.Name)
	}
	stored.Reached = "complete"
	output.say(w, "%s rolled out: %s", title(set), standing.Tally(counts))
	return nil
}

func problemsOf(set *v1alpha1.BundleSet) (lines string) {
	if !standing.IsCurrent(set) {
		return ""
	}
	for _, m := range set.Status.Problems {
		lines += "\n  " + printable.Line(fmt.Sprintf("%s: %s: %s", m.Cluster, m.State, m.Message))
	}
	if more := unlistedProblems(set); more > 0 {
		lines += fmt.Sprintf("\n  and %d more; \"hub rollout status %s --all\" lists them", more, set.Name)
	}
	return lines
}

func unlistedProblems(set *v1alpha1.BundleSet) int {
	return set.Status.Clusters.Failed + set.Status.Clusters.Blocked - len(set.Status.Problems)
}

// undone words a set's last undo from its history, since its status has moved on.
func (c *client) undone(ctx context.Context, set *v1alpha1.BundleSet) (byHub bool, words error) {
	s, why := set.Status, ""
	if h, err := call[v1alpha1.History](ctx, c.sets(http.MethodGet).Name(set.Name).SubResource("history"), nil); err == nil {
		for _, e := range h.Items {
			if e.Version == s.UndoneRevision && e.Type == v1alpha1.EntryFailed {
				why = "; it had " + printable.Line(e.Message)
			} else if e.Version == s.Revision && e.Type == v1alpha1.EntryRollback {
				byHub = strings.HasPrefix(e.Actor, "hub:")
			}
		}
	}
	return byHub, fmt.Errorf("revision %d was undone by revision %d%s", s.UndoneRevision, s.Revision, why)
}
