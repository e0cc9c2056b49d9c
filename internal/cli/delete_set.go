package cli

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

func (c *client) deleteSet(cmd *cobra.Command, name string, confirmation *confirmation, wait waitOptions, output outputFormat) error {
	set, err := c.getSet(cmd.Context(), name)
	if err != nil {
		return err
	}
	holders, err := c.clustersWith(cmd.Context(), name, false)
	if _, allowed := v1alpha1.RemovalLimit(set.Spec.MaxRemoval, len(holders)); err == nil && set.DeletionTimestamp == nil && len(holders) > allowed {
		removal := fmt.Sprintf("%s: it is on %s (%s)", title(set), standing.Plural(len(holders), "cluster"), someOf(holders))
		err = confirmation.ask(cmd, removalQuestion, confirmation.removals, removal)
	}
	if err == nil {
		_, err = call[v1alpha1.BundleSet](cmd.Context(), c.sets(http.MethodDelete).Name(name), metav1.NewPreconditionDeleteOptions(string(set.UID)))
	}
	if err != nil {
		return err
	}
	removal := outcomeOf(set, deleting)
	if output.say(cmd.OutOrStdout(), "%s", removal.sentence()); wait.enabled {
		ctx, cancel := wait.bound(cmd.Context())
		defer cancel()
		if err = c.awaitSetRemoval(ctx, set); err == nil {
			removal.Reached = string(gone)
			output.say(cmd.OutOrStdout(), "%s deleted", title(set))
		}
	}
	return output.report(cmd, []*outcome{removal}, err)
}

// clustersWith returns those that have a bundle of a set, or only one that is being deleted.
func (c *client) clustersWith(ctx context.Context, set string, onlyDeleting bool) (clusters []string, _ error) {
	bundles, err := metadataOf(ctx, c.selectBundles("", set, v1alpha1.SetLabel+"="+set))
	for _, b := range bundles {
		if b.DeletionTimestamp != nil || !onlyDeleting {
			clusters = append(clusters, b.Namespace)
		}
	}
	return clusters, err
}

// awaitSetRemoval also waits for the bundles, which outlast their set.
func (c *client) awaitSetRemoval(ctx context.Context, set *v1alpha1.BundleSet) error {
	missing, shown := "the hub has not answered", time.Now()
	for pause := time.Duration(0); ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return fmt.Errorf("%s is not deleted: %w: %s", title(set), context.Cause(ctx), missing)
		}
		start := time.Now()
		now, err := call[v1alpha1.BundleSet](ctx, c.sets(http.MethodGet).Name(set.Name), nil)
		isGone := apierrors.IsNotFound(err) || (err == nil && now.UID != set.UID)
		left, listErr := c.clustersWith(ctx, set.Name, isGone)
		pause = max(removalPoll, 2*time.Since(start))  // The list of a large fleet is costly.
		if listErr != nil || (err != nil && !isGone) { // The hub may be restarting.
			continue
		} else if isGone && len(left) == 0 {
			return nil
		}
		before := missing
		if missing = fmt.Sprintf("it waits for %s (%s)", standing.Plural(len(left), "cluster"), someOf(left)); missing != before && time.Since(shown) > quietFor {
			printLine(c.progress, "%s: %s", title(set), missing)
			shown = time.Now()
		}
	}
}
