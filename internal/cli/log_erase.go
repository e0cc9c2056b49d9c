package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
)

// erasureLines bounds each list, which may have a line for every cluster of a fleet.
const erasureLines = 20

func eraseCommand(offline Offline) *cobra.Command {
	var (
		secret string
		want   v1alpha1.Erase
		dryRun bool
		output outputFormat
	)
	cmd := &cobra.Command{
		Use:   "erase --secret NAMESPACE/NAME [--cluster NAME] [--dry-run]",
		Short: "Erase the old values of a leaked Secret from all history",
		Long: `Erase the values that a Secret has had and no longer has: from past versions of bundles and
sets, kubectl's copies of them, the values and defaults that fed it, and statuses. Replace or
delete the Secret first. What the hub may yet have to send is kept, and named.

This cannot be undone, and nothing can be rolled back to an erased version. Backups, exports
and agents keep their copies. Changes wait while the database's files are written afresh.`,
		Example: `  hub log erase --secret shop/db --dry-run
  hub log erase --secret shop/db --cluster edge1`,
		Args: cobra.NoArgs,
	}
	erase := onLog(cmd, func(c *client) *rest.Request {
		body, _ := json.Marshal(want) // Texts cannot fail.
		request := c.own(http.MethodPost, "log", "erase").SetHeader("Content-Type", "application/json").Body(body)
		if dryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return request
	}, offline, func(ctx context.Context, at Location) (v1alpha1.Erased, error) {
		return offline.Erase(ctx, at, want, dryRun)
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if want.Namespace, want.Name, _ = strings.Cut(secret, "/"); want.Namespace == "" || want.Name == "" || strings.Contains(want.Name, "/") {
			return errors.New("give --secret as NAMESPACE/NAME, such as shop/db")
		}
		result, err := erase()
		if err != nil {
			return err
		} else if output == "" {
			printErased(cmd.OutOrStdout(), secret, result, dryRun)
		}
		return output.print(cmd.OutOrStdout(), result)
	}
	flags := cmd.Flags()
	flags.StringVar(&secret, "secret", "", "the Secret, as `NAMESPACE/NAME`")
	flags.StringVar(&want.Cluster, "cluster", "", "only the values that the cluster of this `name` and its sets have had (default: all)")
	flags.BoolVar(&dryRun, "dry-run", false, "say what would be erased and kept, and change nothing")
	output.register(flags)
	return cmd
}

func printErased(w io.Writer, secret string, result *v1alpha1.Erased, dryRun bool) {
	verb := "erased"
	if dryRun {
		verb = "would erase"
	}
	printSome(w, result.Erased, func(o v1alpha1.ErasedObject) string {
		return fmt.Sprintf("%s from %s: %s", verb, o.Object, describeErased(o))
	})
	printSome(w, result.Kept, func(k v1alpha1.KeptValue) string {
		return fmt.Sprintf("kept an old value in %s: %s", k.Object, k.Reason)
	})
	switch objects := count(len(result.Erased), "object", "objects"); {
	case len(result.Erased) == 0 && len(result.Kept) == 0:
		fmt.Fprintf(w, "Secret %s has no old values in the log; if its current ones have leaked, replace them and run this again\n", secret)
	case len(result.Erased) == 0:
		fmt.Fprintf(w, "nothing of Secret %s can be erased yet\n", secret)
	case dryRun:
		fmt.Fprintf(w, "old values of Secret %s would be erased from the history of %s (dry run)\n", secret, objects)
	default:
		fmt.Fprintf(w, "old values of Secret %s erased from the history of %s (event %d); earlier backups and exports still have them\n", secret, objects, result.Sequence)
	}
	if len(result.Kept) > 0 {
		fmt.Fprintln(w, "what was kept is still in use; replace it there or let it be delivered, and run this again")
	}
}

func printSome[T any](w io.Writer, items []T, line func(T) string) {
	for _, item := range items[:min(len(items), erasureLines)] {
		fmt.Fprintln(w, printable.Line(line(item)))
	}
	if more := len(items) - erasureLines; more > 0 {
		fmt.Fprintf(w, "and %d more, which -o json lists\n", more)
	}
}

func describeErased(o v1alpha1.ErasedObject) string {
	var parts []string
	if len(o.Versions) > 0 {
		noun, numbers := "version", make([]string, len(o.Versions))
		if strings.HasPrefix(o.Object, "set ") {
			noun = "revision"
		}
		if len(numbers) > 1 {
			noun += "s"
		}
		for i, version := range o.Versions {
			numbers[i] = strconv.FormatInt(version, 10)
		}
		parts = append(parts, noun+" "+strings.Join(numbers, ", "))
	}
	add := func(n int, one, many string) {
		if n > 0 {
			parts = append(parts, count(n, one, many))
		}
	}
	add(o.Values, "earlier state of its values", "earlier states of its values")
	add(o.LastApplied, "last-applied copy", "last-applied copies")
	add(o.Statuses, "status", "statuses")
	return strings.Join(parts, "; ")
}
