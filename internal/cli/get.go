package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/standing"
)

type getOptions struct {
	cluster, selector string
	at                point
	output            outputFormat
}

func getCommand() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use:   "get [BUNDLE] [--cluster NAME] [-l SELECTOR] [--at SEQ|TIME] [-o json|yaml]",
		Short: "Show bundles and their status",
		Example: `  # Every bundle of every cluster
  hub get

  # One bundle, with the tree of its objects, causes and feedback
  hub get shop --cluster edge1

  # The whole ManifestWork
  hub get shop --cluster edge1 -o yaml

  # A cluster as the hub knew it two hours ago, and at an event of "hub history"
  hub get --cluster edge1 --at 2h
  hub get --cluster edge1 --at 1042`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE:              withClient(o.run),
	}
	cmd.Flags().StringVar(&o.cluster, "cluster", "", "`name` of the cluster (default: all)")
	cmd.Flags().Var(&o.at, "at", "show what the hub knew then: "+pointHelp)
	registerSelector(cmd.Flags(), &o.selector)
	o.output.register(cmd.Flags())
	return cmd
}

func (o *getOptions) run(cmd *cobra.Command, c *client, args []string) error {
	name := strings.Join(args, "")
	if name != "" && o.selector != "" {
		return errors.New("give a bundle's name or --selector, not both")
	}
	list, now, err := o.find(cmd.Context(), c, name)
	if err != nil {
		return err
	}
	for _, work := range list.Items {
		work.ManagedFields = nil // As with kubectl: they are the server's bookkeeping.
	}
	out, one := cmd.OutOrStdout(), name != "" && len(list.Items) == 1
	switch {
	case o.output != "" && name != "" && o.cluster != "":
		return o.output.print(out, list.Items[0])
	case o.output != "":
		return o.output.print(out, list)
	case len(list.Items) == 0 && o.selector != "":
		fmt.Fprintln(c.progress, "No bundle has such labels.")
		return nil
	case len(list.Items) == 0 && o.at != "":
		fmt.Fprintln(c.progress, "There were no bundles.")
		return nil
	case len(list.Items) == 0:
		fmt.Fprintln(c.progress, `No bundles. Ship one with "hub apply -f FILE".`)
		return nil
	}
	if err := printBundles(out, list.Items, now); err != nil || !one || standing.Current(list.Items[0], v1alpha1.BundleStatusCompacted) != nil {
		return err
	}
	return describe(out, list.Items[0])
}

// find also returns the time that ages count to.
func (o *getOptions) find(ctx context.Context, c *client, name string) (*v1alpha1.List[*workv1.ManifestWork], time.Time, error) {
	if o.at == "" {
		list, err := c.findBundles(ctx, o.cluster, name, o.selector)
		return list, time.Now(), err
	}
	moment, err := call[v1alpha1.Moment](ctx, c.own(http.MethodGet, "moment").Param("at", string(o.at)), nil)
	if err != nil {
		return nil, time.Time{}, err
	}
	then := fmt.Sprintf("event %d (%s)", moment.Sequence, moment.Time.Format(time.RFC3339))
	list, err := call[v1alpha1.List[*workv1.ManifestWork]](ctx, c.selectBundles(o.cluster, name, o.selector).Param("at", string(o.at)), nil)
	if err == nil && len(list.Items) == 0 && o.cluster != "" { // Its history knows a cluster that has since been deleted.
		_, err = call[v1alpha1.History](ctx, params{"cluster": o.cluster, "until": "0"}.on(c.own(http.MethodGet, "history")), nil)
	}
	switch {
	case err != nil:
	case len(list.Items) == 0 && name != "":
		err = fmt.Errorf(`bundle %q did not exist at %s; "hub history" shows when it did`, name, then)
	case o.output == "":
		fmt.Fprintf(c.progress, "As of %s:\n", then)
	}
	return list, moment.Time, err
}

func (c *client) selectBundles(cluster, name, selector string) *rest.Request {
	request := params{"labelSelector": selector}.on(c.bundles(http.MethodGet, cluster))
	if name != "" {
		request.Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", name).String())
	}
	return request
}

// findBundles fails if a cluster or a name is given that does not exist.
func (c *client) findBundles(ctx context.Context, cluster, name, selector string) (*v1alpha1.List[*workv1.ManifestWork], error) {
	list, err := call[v1alpha1.List[*workv1.ManifestWork]](ctx, c.selectBundles(cluster, name, selector), nil)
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

func printBundles(w io.Writer, works []*workv1.ManifestWork, now time.Time) error {
	rows := [][]string{{"CLUSTER", "BUNDLE", "VERSION", "APPLIED", "AVAILABLE", "HEALTH", "REPORTED", "AGE"}}
	for _, work := range works {
		b := standing.OfBundle(work, now)
		rows = append(rows, []string{
			work.Namespace, work.Name, strconv.FormatInt(work.Generation, 10), b.Applied, b.Available, b.Health, b.Reported, standing.Age(now, work.CreationTimestamp),
		})
	}
	return printTable(w, rows)
}
