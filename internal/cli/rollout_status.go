package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

type statusOptions struct {
	wait   waitOptions
	all    bool
	output outputFormat
}

// setReport is what scripts are told of a rollout.
type setReport struct {
	Set     string                   `json:"set"`
	Status  v1alpha1.BundleSetStatus `json:"status"`
	Members []v1alpha1.Member        `json:"members,omitempty"`
}

func rolloutStatusCommand() *cobra.Command {
	var o statusOptions
	cmd := &cobra.Command{
		Use:   "status SET [--watch=false] [--all]",
		Short: "Follow a set's rollout",
		Long: `Show a rollout's progress until it is complete, and then its stages and the clusters that
have problems. It fails if the rollout has halted, is undone, or was undone by the hub.
It goes on with a newer revision, and across a restart of the hub.`,
		Example: `  hub rollout status shop --timeout 30m
  hub rollout status shop --watch=false --all`,
	}
	cmd.Flags().BoolVarP(&o.wait.enabled, "watch", "w", true, "follow the rollout to its end; =false takes one look")
	cmd.Flags().DurationVar(&o.wait.timeout, "timeout", 0, "longest `time` to follow it (default: no limit)")
	cmd.Flags().BoolVar(&o.all, "all", false, "list every cluster")
	o.output.register(cmd.Flags())
	return onSet(cmd, o.run)
}

func (o *statusOptions) run(cmd *cobra.Command, c *client, set *v1alpha1.BundleSet) error {
	first := set.Status.Revision
	ended := func(now *v1alpha1.BundleSet) (bool, error) {
		// An undo that someone asked for beforehand is the rollout that they want to see.
		if now.Status.UndoneRevision != 0 && now.Status.Phase != v1alpha1.Deleting && (now == set || now.Status.Revision != first) {
			if byHub, words := c.undone(cmd.Context(), now); byHub || now != set {
				return true, words
			}
		}
		return rolloutEnded(now)
	}
	var failure error
	if o.wait.enabled {
		ctx, cancel := o.wait.bound(cmd.Context())
		defer cancel()
		set, failure = c.awaitRollout(ctx, set, 0, ended)
	} else {
		_, failure = ended(set)
	}
	if failure != nil {
		failure = fmt.Errorf("%s is not rolled out: %w", title(set), failure)
	}
	if cmd.Context().Err() != nil {
		return failure
	}
	report := setReport{Set: set.Name, Status: set.Status}
	if o.all {
		members, err := call[v1alpha1.Members](cmd.Context(), c.sets(http.MethodGet).Name(set.Name).SubResource("clusters"), nil)
		if err != nil {
			return cmp.Or(failure, err)
		}
		report.Members = members.Items
	}
	if o.output != "" {
		return errors.Join(failure, o.output.print(cmd.OutOrStdout(), report))
	}
	return errors.Join(failure, printRollout(cmd.OutOrStdout(), set, report.Members))
}

var countHeadings = []string{"CLUSTERS", "HEALTHY", "UPDATING", "PENDING", "FAILED", "BLOCKED", "OFFLINE"}

func countCells(c v1alpha1.MemberCounts) (cells []string) {
	for _, n := range []int{c.Total, c.Healthy, c.Updating, c.Pending, c.Failed, c.Blocked, c.Offline} {
		cells = append(cells, strconv.Itoa(n))
	}
	return cells
}

func numberOrNone(n int32) string {
	if n == 0 {
		return standing.None
	}
	return strconv.Itoa(int(n))
}

// printRollout lists the problems if it is given no members.
func printRollout(w io.Writer, set *v1alpha1.BundleSet, members []v1alpha1.Member) error {
	if printLine(w, "%s", progressOf(set)); !standing.IsCurrent(set) {
		return nil
	}
	stages := [][]string{append([]string{"STAGE", "STATE"}, countHeadings...)}
	for _, s := range set.Status.Stages {
		stages = append(stages, append([]string{s.Name, string(s.State)}, countCells(s.Clusters)...))
	}
	unlisted := 0
	if members == nil {
		members, unlisted = set.Status.Problems, unlistedProblems(set)
	}
	clusters := [][]string{{"CLUSTER", "STAGE", "STATE", "REVISION", "MESSAGE"}}
	for _, m := range members {
		clusters = append(clusters, []string{m.Cluster, m.Stage, string(m.State), numberOrNone(m.Revision), m.Message})
	}
	err := printTables(w, stages, clusters)
	if unlisted > 0 {
		printLine(w, "and %d more; --all lists every cluster", unlisted)
	}
	return err
}
