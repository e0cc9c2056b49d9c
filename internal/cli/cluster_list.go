package cli

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

func clusterListCommand() *cobra.Command {
	var selector string
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "list [-l SELECTOR] [-o json|yaml]",
		Short: "List the clusters, with their agents and how far behind they are",
		Example: `  hub cluster list -l region=north
  hub cluster list -o json`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			list, err := call[v1alpha1.List[v1alpha1.Cluster]](cmd.Context(), params{"labelSelector": selector}.on(c.clusters(http.MethodGet)), nil)
			if err != nil {
				return err
			}
			if output != "" {
				for i := range list.Items {
					list.Items[i].ManagedFields = nil
				}
				return output.print(cmd.OutOrStdout(), list)
			}
			rows := [][]string{{"CLUSTER", "LABELS", "AGE", "LINK", "SEEN", "AGENT", "KUBERNETES", "BUNDLES", "BEHIND"}}
			for _, cluster := range list.Items {
				rows = append(rows, clusterRow(cluster))
			}
			err = printTable(cmd.OutOrStdout(), rows)
			for _, cluster := range list.Items {
				for _, warning := range clusterWarnings(cluster) {
					c.warn("cluster %s: %s", cluster.Name, warning)
				}
			}
			return err
		}),
	}
	registerSelector(cmd.Flags(), &selector)
	output.register(cmd.Flags())
	return cmd
}

func clusterRow(cluster v1alpha1.Cluster) []string {
	c, counts := standing.OfCluster(&cluster, time.Now()), cluster.Status.Bundles
	return []string{
		cluster.Name, labels.FormatLabels(cluster.Labels), age(cluster.CreationTimestamp), c.Link, c.Seen,
		c.Agent, c.Kubernetes, strconv.Itoa(counts.Total), strconv.Itoa(counts.Behind),
	}
}

func clusterWarnings(cluster v1alpha1.Cluster) (warnings []string) {
	if c := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ClusterDuplicateAgents); c != nil {
		warnings = append(warnings, c.Message)
	}
	if c := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ClusterEnrolled); c != nil && c.Status != metav1.ConditionTrue && c.Reason != v1alpha1.ReasonNoKeys {
		warnings = append(warnings, c.Message)
	}
	if expires := cluster.Status.CertificateExpires; expires != nil && time.Now().After(expires.Time) {
		warnings = append(warnings, `its certificate has expired; see "hub cluster readmit --help"`)
	}
	if cluster.DeletionTimestamp != nil {
		return append(warnings, "it is being removed, and "+removalObstacle(cluster))
	}
	if diverged := cluster.Status.Bundles.Diverged; diverged > 0 {
		warnings = append(warnings, fmt.Sprintf(`%d bundle(s) have diverged; see "hub resolve --help"`, diverged))
	}
	return warnings
}
