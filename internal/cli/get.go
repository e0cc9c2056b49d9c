package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

type getOptions struct {
	cluster string
	output  outputFormat
}

func getCommand() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get [BUNDLE] [--cluster NAME] [-o json|yaml]",
		Short: "Show bundles and their status",
		Example: `  # Every bundle of every cluster
  hub get

  # One bundle, with the tree of its objects, causes and feedback
  hub get shop --cluster edge1

  # The whole ManifestWork
  hub get shop --cluster edge1 -o yaml`,
		Args: cobra.MaximumNArgs(1),
		RunE: withClient(o.run),
	}
	cmd.Flags().StringVar(&o.cluster, "cluster", "", "`name` of the cluster (default: all)")
	o.output.register(cmd.Flags())
	return cmd
}

func (o *getOptions) run(cmd *cobra.Command, c *client, args []string) error {
	name := strings.Join(args, "")
	list, err := c.findBundles(cmd.Context(), o.cluster, name)
	if err != nil {
		return err
	}
	out, one := cmd.OutOrStdout(), name != "" && len(list.Items) == 1
	switch {
	case o.output != "" && name != "" && o.cluster != "":
		return o.output.print(out, list.Items[0])
	case o.output != "":
		return o.output.print(out, list)
	case len(list.Items) == 0:
		fmt.Fprintln(c.progress, `No bundles. Ship one with "hub apply -f FILE".`)
		return nil
	}
	if err := printBundles(out, list.Items); err != nil || !one {
		return err
	}
	return describe(out, list.Items[0])
}

// findBundles fails if a cluster or a name is given that does not exist.
func (c *client) findBundles(ctx context.Context, cluster, name string) (*v1alpha1.List[*workv1.ManifestWork], error) {
	request := c.bundles(http.MethodGet, cluster)
	if name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	list, err := call[v1alpha1.List[*workv1.ManifestWork]](ctx, request, nil)
	if err != nil || len(list.Items) > 0 {
		return list, err
	}
	where := "any cluster"
	if cluster != "" {
		where = "cluster " + cluster
		if _, err := c.getCluster(ctx, cluster); err != nil {
			return nil, err
		}
	}
	if name != "" {
		return nil, fmt.Errorf(`bundle %q not found in %s; "hub get" lists them`, name, where)
	}
	return list, nil
}

// What a table shows for a condition that has not been reported for the current version, and for one that never will be.
const (
	pending = "Pending"
	none    = "-"
)

func printBundles(w io.Writer, works []*workv1.ManifestWork) error {
	rows := [][]string{{"CLUSTER", "BUNDLE", "VERSION", "APPLIED", "AVAILABLE", "HEALTH", "REPORTED", "AGE"}}
	status := func(c metav1.Condition) string { return string(c.Status) }
	for _, work := range works {
		applied, available := bundleState(work, workv1.WorkApplied, status), bundleState(work, workv1.WorkAvailable, status)
		health := bundleState(work, bundle.ConditionHealthy, bundle.HealthOf)
		switch {
		case divergence(work) != nil:
			applied, available, health = v1alpha1.BundleDiverged, none, none
		case work.DeletionTimestamp != nil:
			applied, available, health = "Deleting", none, none
		case health == pending && current(work, workv1.WorkApplied) != nil:
			health = none
		}
		if offline := current(work, v1alpha1.BundleClusterOffline); offline != nil {
			health = fmt.Sprintf("Offline (%s)", age(offline.LastTransitionTime))
		}
		reported := none
		if c := meta.FindStatusCondition(work.Status.Conditions, v1alpha1.BundleReported); c != nil {
			reported = age(c.LastTransitionTime) + " ago"
		}
		rows = append(rows, []string{work.Namespace, work.Name, strconv.FormatInt(work.Generation, 10), applied, available, health, reported, age(work.CreationTimestamp)})
	}
	return printTable(w, rows)
}

// bundleState never shows a condition of an earlier version as if it were current.
func bundleState(work *workv1.ManifestWork, conditionType string, word func(metav1.Condition) string) string {
	c := meta.FindStatusCondition(work.Status.Conditions, conditionType)
	switch {
	case c != nil && c.ObservedGeneration == work.Generation:
		return word(*c)
	case c != nil && c.ObservedGeneration != 0:
		return fmt.Sprintf("%s (v%d: %s)", pending, c.ObservedGeneration, word(*c))
	}
	return pending
}
