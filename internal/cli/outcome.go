package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/specdiff"
	"github.com/spokewire/spokewire/internal/standing"
)

// result is what a command has done to a bundle, a set or a cluster, or would do.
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
	paused     result = "paused"
	resumed    result = "resumed"
)

// outcome is what scripts are told of one bundle, set or cluster. It has no manifests, since those may be Secrets and end in a build's log.
type outcome struct {
	Cluster string `json:"cluster,omitempty"`
	Bundle  string `json:"bundle,omitempty"`
	// Version is set for a bundle, and may then be 0.
	Version  *int64 `json:"version,omitempty"`
	Set      string `json:"set,omitempty"`
	Revision int32  `json:"revision,omitempty"`
	Result   result `json:"result"`
	DryRun   bool   `json:"dryRun,omitempty"`
	// RolledBackTo is the version whose content this one has.
	RolledBackTo int32 `json:"rolledBackTo,omitempty"`
	effects
	Changes []change `json:"changes,omitempty"`
	// Reached is the state that ended a wait.
	Reached string `json:"reached,omitempty"`
	// Divergence says why nothing is sent.
	Divergence string `json:"divergence,omitempty"`
	// Status is that of a set when a wait for it ended.
	Status *v1alpha1.BundleSetStatus `json:"status,omitempty"`

	object metav1.Object
	// secretValues has the keys of the values that go into Secrets.
	secretValues sets.Set[string]
}

// effects are what an edit deletes.
type effects struct {
	Prunes []specdiff.Pruned `json:"prunes,omitempty"`
	// Leaves has the clusters that a set no longer selects, or the sets that no longer select a cluster.
	Leaves []string `json:"leaves,omitempty"`
	// Removals are those that need a confirmation, in words.
	Removals []string `json:"removals,omitempty"`
}

func outcomeOf(object metav1.Object, r result) *outcome {
	o := &outcome{Result: r, object: object}
	switch object := object.(type) {
	case *v1alpha1.Cluster:
		o.Cluster = object.Name
	case *v1alpha1.BundleSet:
		o.Set, o.Revision = object.Name, object.Status.Revision
	case *workv1.ManifestWork:
		o.Cluster, o.Bundle, o.Version = object.Namespace, object.Name, &object.Generation
		if c := divergence(object); c != nil {
			o.Divergence = c.Message
		}
	}
	return o
}

// sentence words an edit. Scripts read it too.
func (o *outcome) sentence() string {
	subject := title(o.object)
	switch {
	case o.Set != "" && o.Result == deleting:
		return subject + " is being deleted"
	case o.Set != "" && o.Result == rolledBack:
		return fmt.Sprintf("%s rolled back (as revision %d)", subject, o.Revision)
	case o.Set != "":
		return fmt.Sprintf("%s %s (revision %d)", subject, o.Result, o.Revision)
	case o.Version == nil:
		return fmt.Sprintf("%s %s", subject, o.Result)
	case o.Result == rolledBack:
		return fmt.Sprintf("%s rolled back to version %d (as version %d)", subject, o.RolledBackTo, *o.Version)
	case o.RolledBackTo != 0:
		return fmt.Sprintf("%s unchanged (version %d has the content of version %d)", subject, *o.Version, o.RolledBackTo)
	case o.Result == deleting:
		return fmt.Sprintf("%s is being deleted (version %d)", subject, *o.Version)
	}
	return fmt.Sprintf("%s %s (version %d)", subject, o.Result, *o.Version)
}

func (o *outcome) left() string {
	if o.Set != "" {
		return fmt.Sprintf("%s (%s)", standing.Plural(len(o.Leaves), "cluster"), someOf(o.Leaves))
	}
	return fmt.Sprintf("%s (%s)", standing.Plural(len(o.Leaves), "set"), someOf(o.Leaves))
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
