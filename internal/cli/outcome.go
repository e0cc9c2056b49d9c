package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/specdiff"
)

// result is what a command has done to a bundle or a cluster, or would do.
type result string

const (
	created    result = "created"
	updated    result = "updated"
	unchanged  result = "unchanged"
	rolledBack result = "rolledBack"
	overruled  result = "overruled"
	deleting   result = "deleting"
	gone       result = "deleted"
	diverged   result = "diverged"
)

// outcome is what scripts are told of one bundle. It has no manifests, since those may be Secrets and end in a build's log.
type outcome struct {
	Cluster string `json:"cluster"`
	Bundle  string `json:"bundle"`
	Version int64  `json:"version"`
	Result  result `json:"result"`
	DryRun  bool   `json:"dryRun,omitempty"`
	// RolledBackTo is the version whose content this one has.
	RolledBackTo int32             `json:"rolledBackTo,omitempty"`
	Prunes       []specdiff.Pruned `json:"prunes,omitempty"`
	Changes      []change          `json:"changes,omitempty"`
	// Reached is the state that ended a wait.
	Reached string `json:"reached,omitempty"`
	// Divergence says why nothing is sent.
	Divergence string `json:"divergence,omitempty"`

	work *workv1.ManifestWork
}

func outcomeOf(work *workv1.ManifestWork, r result) *outcome {
	o := &outcome{Cluster: work.Namespace, Bundle: work.Name, Version: work.Generation, Result: r, work: work}
	if c := divergence(work); c != nil {
		o.Divergence = c.Message
	}
	return o
}

// sentence words an edit. Scripts read it too.
func (o *outcome) sentence() string {
	switch {
	case o.Result == rolledBack:
		return fmt.Sprintf("%s rolled back to version %d (as version %d)", title(o.work), o.RolledBackTo, o.Version)
	case o.RolledBackTo != 0:
		return fmt.Sprintf("%s unchanged (version %d has the content of version %d)", title(o.work), o.Version, o.RolledBackTo)
	case o.Result == deleting:
		return fmt.Sprintf("%s is being deleted (version %d)", title(o.work), o.Version)
	}
	return fmt.Sprintf("%s %s (version %d)", title(o.work), o.Result, o.Version)
}

// report also prints what was done before a failure, which it then returns.
func (f *outputFormat) report(cmd *cobra.Command, outcomes []*outcome, failure error) error {
	if failure != nil && len(outcomes) == 0 {
		return failure
	}
	return errors.Join(failure, f.print(cmd.OutOrStdout(), struct {
		Items []*outcome `json:"items"`
	}{append([]*outcome{}, outcomes...)}))
}

// reportDifferences is for a command that stores nothing.
func (f *outputFormat) reportDifferences(cmd *cobra.Command, outcomes []*outcome) error {
	err := f.report(cmd, outcomes, nil)
	if err == nil && slices.ContainsFunc(outcomes, func(o *outcome) bool { return o.Result != unchanged }) {
		return errDifferences
	}
	return err
}

// clusterOutcome is what scripts are told of a cluster.
type clusterOutcome struct {
	Cluster string `json:"cluster"`
	Result  result `json:"result"`
	// Config is the file that was written for its agent.
	Config string `json:"config,omitempty"`
}

func title(work *workv1.ManifestWork) string {
	return printable.Line("bundle " + work.Namespace + "/" + work.Name)
}
