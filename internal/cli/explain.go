package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
)

// namedPerCause is how many bundles a group lists.
const namedPerCause = 8

func explainCommand() *cobra.Command {
	var cluster string
	var showSecrets bool
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "explain [BUNDLE] [--cluster NAME]",
		Short: "Say why bundles are not healthy, and what to do",
		Long: `Say why a bundle is not healthy now, from the change to the root cause, and what to do
next. For several bundles, group those that are not healthy by cause.`,
		Example: `  hub explain
  hub explain shop --cluster edge1`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE: withClient(func(cmd *cobra.Command, c *client, args []string) error {
			name := strings.Join(args, "")
			request := params{"cluster": cluster, "bundle": name, "showSecrets": strconv.FormatBool(showSecrets)}.on(c.own(http.MethodGet, "explain"))
			d, err := call[v1alpha1.Diagnosis](cmd.Context(), request, nil)
			switch {
			case err != nil:
				return err
			case name != "" && d.Bundles == 0:
				return fmt.Errorf(`bundle %q not found; "hub get" lists them, and "hub history" also knows deleted ones`, name)
			case output != "":
				return output.print(cmd.OutOrStdout(), d)
			case name != "" && d.Bundles == 1:
				printChain(cmd.OutOrStdout(), d.Items[0])
			default:
				printCauses(cmd.OutOrStdout(), d)
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&cluster, "cluster", "", "`name` of the cluster (default: all)")
	registerShowSecrets(cmd.Flags(), &showSecrets)
	output.register(cmd.Flags())
	return cmd
}

func printChain(w io.Writer, e v1alpha1.Explanation) {
	if e.Healthy {
		printLine(w, "Bundle %s/%s is healthy.", e.Cluster, e.Bundle)
	} else {
		printLine(w, "Bundle %s/%s is not healthy: %s.", e.Cluster, e.Bundle, e.Cause)
	}
	fmt.Fprintln(w)
	for i, link := range e.Chain {
		fmt.Fprintf(w, "  %d. %s\n", i+1, printable.Line(link))
	}
	if len(e.Next) > 0 {
		fmt.Fprintln(w, "\nNext:")
	}
	for _, step := range e.Next {
		fmt.Fprintln(w, " ", printable.Line(step))
	}
}

// printCauses has the most common first.
func printCauses(w io.Writer, d *v1alpha1.Diagnosis) {
	fmt.Fprintf(w, "%s: %d healthy, %d not.\n", count(d.Bundles, "bundle", "bundles"), d.Bundles-len(d.Items), len(d.Items))
	byCause := map[string][]v1alpha1.Explanation{}
	for _, e := range d.Items {
		byCause[e.Cause] = append(byCause[e.Cause], e)
	}
	causes := slices.SortedFunc(maps.Keys(byCause), func(a, b string) int { return cmp.Or(cmp.Compare(len(byCause[b]), len(byCause[a])), cmp.Compare(a, b)) })
	for _, cause := range causes {
		group := byCause[cause]
		var names, clusters []string
		for _, e := range group {
			names, clusters = append(names, e.Cluster+"/"+e.Bundle), append(clusters, e.Cluster)
		}
		if len(names) > namedPerCause {
			names = append(names[:namedPerCause], fmt.Sprintf("and %d more", len(names)-namedPerCause))
		}
		fmt.Fprintf(w, "\n%s on %s: %s\n", count(len(group), "bundle", "bundles"), count(len(slices.Compact(clusters)), "cluster", "clusters"), printable.Line(cause))
		printLine(w, "  %s", strings.Join(names, ", "))
		printLine(w, "  Next: %s", group[0].Next[0])
		printLine(w, "  More: hub explain %s --cluster %s", group[0].Bundle, group[0].Cluster)
	}
}

func count[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
