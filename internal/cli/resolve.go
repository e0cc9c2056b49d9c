package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

type resolveOptions struct {
	cluster               string
	all, overrule, delete bool
	output                outputFormat
}

func resolveCommand() *cobra.Command {
	var o resolveOptions
	cmd := &cobra.Command{
		Use:   "resolve [BUNDLE] [--cluster NAME | --all] [--overrule | --delete]",
		Short: "List or resolve bundles that have diverged",
		Long: `A bundle has diverged if its cluster holds a version that this hub did not send, as after
a restore. It keeps running, and the hub sends nothing for it until you decide:

  --overrule   send the hub's version in its place, which may take the cluster back
  --delete     delete the bundle and its objects
  hub apply    send other manifests, or those of a bundle that the hub lacks or would delete

Without --overrule or --delete, this lists the bundles and changes nothing.`,
		Example: `  hub resolve
  hub resolve shop --cluster edge1 --overrule
  hub resolve --cluster edge1 --overrule
  hub resolve --all --overrule`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE:              withClient(o.run),
	}
	cmd.Flags().StringVar(&o.cluster, "cluster", "", "`name` of the cluster")
	cmd.Flags().BoolVar(&o.all, "all", false, "in every cluster")
	cmd.Flags().BoolVar(&o.overrule, "overrule", false, "send the hub's version")
	cmd.Flags().BoolVar(&o.delete, "delete", false, "delete the bundle")
	o.output.register(cmd.Flags())
	cmd.MarkFlagsMutuallyExclusive("cluster", "all")
	cmd.MarkFlagsMutuallyExclusive("overrule", "delete")
	return cmd
}

func (o *resolveOptions) run(cmd *cobra.Command, c *client, args []string) error {
	acts := o.overrule || o.delete
	if acts && o.cluster == "" && !o.all {
		return errors.New("say where: --cluster NAME, or --all for every cluster")
	}
	list, err := c.findBundles(cmd.Context(), o.cluster, strings.Join(args, ""), "")
	if err != nil {
		return err
	}
	var found []*outcome
	for _, work := range list.Items {
		if divergence(work) != nil {
			found = append(found, outcomeOf(work, diverged))
		}
	}
	switch {
	case len(found) == 0:
		fmt.Fprintln(c.progress, "No bundle has diverged.")
	case acts:
		return o.resolveEach(cmd, c, found)
	case o.output == "":
		rows := [][]string{{"CLUSTER", "BUNDLE", "VERSION", "SINCE", "DIVERGENCE"}}
		for _, b := range found {
			rows = append(rows, []string{b.Cluster, b.Bundle, fmt.Sprint(*b.Version), age(divergence(workOf(b.object)).LastTransitionTime), b.Divergence})
		}
		return printTable(cmd.OutOrStdout(), rows)
	}
	return o.output.report(cmd, found, nil)
}

func (o *resolveOptions) resolveEach(cmd *cobra.Command, c *client, bundles []*outcome) error {
	var failures []error
	for i, b := range bundles {
		stored, err := o.resolve(cmd.Context(), c, workOf(b.object))
		switch {
		case cmd.Context().Err() != nil:
			return cmd.Context().Err()
		case err != nil:
			failures = append(failures, fmt.Errorf("%s is left as it is: %w", title(b.object), err))
			continue
		case stored.DeletionTimestamp != nil:
			bundles[i] = outcomeOf(stored, deleting)
		default:
			bundles[i] = outcomeOf(stored, overruled)
		}
		o.output.say(cmd.OutOrStdout(), "%s", bundles[i].sentence())
	}
	return o.output.report(cmd, bundles, errors.Join(failures...))
}

func (o *resolveOptions) resolve(ctx context.Context, c *client, work *workv1.ManifestWork) (*workv1.ManifestWork, error) {
	if o.overrule {
		return call[workv1.ManifestWork](ctx, c.bundles(http.MethodPost, work.Namespace).Name(work.Name).SubResource("overrule"), metav1.Preconditions{UID: &work.UID})
	}
	// Someone may have resolved it since the list, which must not end in its delete.
	now, err := call[workv1.ManifestWork](ctx, c.bundles(http.MethodGet, work.Namespace).Name(work.Name), nil)
	if err != nil {
		return nil, err
	} else if divergence(now) == nil {
		return nil, errors.New("it was resolved meanwhile")
	}
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &now.ResourceVersion}}
	return call[workv1.ManifestWork](ctx, c.bundles(http.MethodDelete, work.Namespace).Name(work.Name), options)
}
