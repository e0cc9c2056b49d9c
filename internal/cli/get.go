package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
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

  # One bundle, with its objects and their feedback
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
	return printObjects(out, list.Items[0])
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

func printBundles(w io.Writer, works []*workv1.ManifestWork) error {
	rows := [][]string{{"CLUSTER", "BUNDLE", "VERSION", "APPLIED", "AVAILABLE", "AGE"}}
	for _, work := range works {
		applied, available := bundleState(work, workv1.WorkApplied), bundleState(work, workv1.WorkAvailable)
		if work.DeletionTimestamp != nil {
			applied, available = "Deleting", "-"
		}
		rows = append(rows, []string{work.Namespace, work.Name, strconv.FormatInt(work.Generation, 10), applied, available, age(work.CreationTimestamp)})
	}
	return printTable(w, rows)
}

// bundleState never shows a condition of an earlier version as if it were current.
func bundleState(work *workv1.ManifestWork, conditionType string) string {
	c := meta.FindStatusCondition(work.Status.Conditions, conditionType)
	switch {
	case c != nil && c.ObservedGeneration == work.Generation:
		return string(c.Status)
	case c != nil && c.ObservedGeneration != 0:
		return fmt.Sprintf("Pending (v%d: %s)", c.ObservedGeneration, c.Status)
	}
	return "Pending"
}

// objectState takes a condition without a version as current: OCM gives one only to an object's Applied.
func objectState(work *workv1.ManifestWork, object workv1.ManifestCondition, conditionType string) string {
	c := meta.FindStatusCondition(object.Conditions, conditionType)
	if c == nil || cmp.Or(c.ObservedGeneration, work.Generation) != work.Generation {
		return "Pending"
	}
	return string(c.Status)
}

func printObjects(w io.Writer, work *workv1.ManifestWork) error {
	rows := [][]string{{"KIND", "OBJECT", "APPLIED", "AVAILABLE", "FEEDBACK"}}
	var notes []string
	overall := obstacle(work)
	for _, m := range work.Status.ResourceStatus.Manifests {
		name := path.Join(m.ResourceMeta.Namespace, m.ResourceMeta.Name)
		rows = append(rows, []string{
			m.ResourceMeta.Kind, name, objectState(work, m, workv1.ManifestApplied), objectState(work, m, workv1.ManifestAvailable),
			describeFeedback(m.StatusFeedbacks.Values),
		})
		for _, c := range m.Conditions {
			if c.Status == metav1.ConditionTrue && c.Type != bundle.ConditionContested {
				continue
			}
			subject := m.ResourceMeta.Kind + " " + name + ": "
			notes = append(notes, fmt.Sprintf("%s%s is %s: %s", subject, c.Type, c.Status, cmp.Or(c.Message, c.Reason)))
			if strings.HasPrefix(overall, c.Type) && strings.Contains(overall, subject) { // It only repeats this note.
				overall = ""
			}
		}
	}
	if len(rows) > 1 {
		fmt.Fprintln(w)
		if err := printTable(w, rows); err != nil {
			return err
		}
	}
	if overall != "" {
		notes = append([]string{overall}, notes...)
	}
	if len(notes) > 0 {
		fmt.Fprintln(w)
	}
	for _, note := range notes {
		fmt.Fprintln(w, printable.Line(note))
	}
	return nil
}

func describeFeedback(values []workv1.FeedbackValue) string {
	pairs := make([]string, len(values))
	for i, v := range values {
		var text string
		switch value := v.Value; {
		case value.Integer != nil:
			text = strconv.FormatInt(*value.Integer, 10)
		case value.Boolean != nil:
			text = strconv.FormatBool(*value.Boolean)
		case value.String != nil:
			text = strconv.Quote(*value.String)
		case value.JsonRaw != nil:
			text = *value.JsonRaw
		}
		pairs[i] = v.Name + "=" + text
	}
	return strings.Join(pairs, " ")
}
