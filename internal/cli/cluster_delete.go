package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// removalPoll paces the wait for a cluster, whose counts a watch does not show.
const removalPoll = 250 * time.Millisecond

func clusterDeleteCommand() *cobra.Command {
	var wipe, detach, forget bool
	var wait waitOptions
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "delete NAME [--wipe | --detach | --forget] [--wait]",
		Short: "Remove a cluster",
		Long: `Remove a cluster. If it has bundles, say what becomes of them. After --wipe or --detach
the cluster stays until its agent has confirmed each; --forget ends that wait too.
The embedded broker then disconnects the agent and refuses its credentials.`,
		Example:           `  hub cluster delete edge1 --detach --wait`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: firstArgument(completeClusters),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			request := c.clusters(http.MethodDelete).Name(args[0])
			for mode, chosen := range map[v1alpha1.Removal]bool{v1alpha1.Wipe: wipe, v1alpha1.Detach: detach, v1alpha1.Forget: forget} {
				if chosen {
					request.Param(v1alpha1.RemovalParameter, string(mode))
				}
			}
			cluster, err := call[v1alpha1.Cluster](cmd.Context(), request, nil)
			if apierrors.IsNotFound(err) {
				return clusterNotFound(args[0])
			} else if err != nil {
				return err
			}
			out, removal := cmd.OutOrStdout(), clusterOutcome{Cluster: cluster.Name, Result: deleting}
			if cluster.Status.Bundles.Total > 0 {
				output.say(out, "cluster %s is being removed, and %s", cluster.Name, removalObstacle(*cluster))
				if !wait.enabled {
					return output.print(out, removal)
				}
				ctx, cancel := wait.bound(cmd.Context())
				defer cancel()
				if err := c.awaitRemoval(ctx, *cluster); err != nil {
					return errors.Join(fmt.Errorf("cluster %s is not removed: %w", cluster.Name, err), output.print(out, removal))
				}
			}
			removal.Result = gone
			output.say(out, "cluster %s deleted", cluster.Name)
			return output.print(out, removal)
		}),
	}
	cmd.Flags().BoolVar(&wipe, "wipe", false, "delete its bundles and their objects")
	cmd.Flags().BoolVar(&detach, "detach", false, "delete its bundles and leave their objects running")
	cmd.Flags().BoolVar(&forget, "forget", false, "drop its bundles at the hub and tell the cluster nothing; an agent that is still there keeps them")
	cmd.MarkFlagsMutuallyExclusive("wipe", "detach", "forget")
	wait.register(cmd.Flags(), "wait until the cluster is gone")
	output.register(cmd.Flags())
	return cmd
}

func removalObstacle(cluster v1alpha1.Cluster) string {
	counts := cluster.Status.Bundles
	text := fmt.Sprintf("waits for the delete of %d bundle(s)", counts.Total)
	switch connected := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ClusterConnected); {
	case counts.Diverged > 0:
		return fmt.Sprintf(`%s, of which %d have diverged; see "hub resolve --help"`, text, counts.Diverged)
	case connected != nil && connected.Status != metav1.ConditionTrue:
		return fmt.Sprintf("%s: %s; if it will never answer, use --forget", text, connected.Message)
	}
	return fmt.Sprintf(`%s; "hub get --cluster %s" lists them`, text, cluster.Name)
}

func (c *client) awaitRemoval(ctx context.Context, last v1alpha1.Cluster) error {
	for last.Status.Bundles.Diverged == 0 {
		select {
		case <-time.After(removalPoll):
		case <-ctx.Done():
			return fmt.Errorf("%w: it %s", context.Cause(ctx), removalObstacle(last))
		}
		now, err := call[v1alpha1.Cluster](ctx, c.clusters(http.MethodGet).Name(last.Name), nil)
		switch {
		case apierrors.IsNotFound(err) || (err == nil && now.UID != last.UID):
			return nil
		case err != nil: // The hub may be restarting.
			continue
		case removalObstacle(*now) != removalObstacle(last):
			printLine(c.progress, "cluster %s %s", last.Name, removalObstacle(*now))
		}
		last = *now
	}
	return errors.New("it " + removalObstacle(last))
}
