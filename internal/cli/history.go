package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/standing"
)

type historyOptions struct {
	cluster, bundle     string
	since, until        point
	types               []string
	limit               uint16
	follow, showSecrets bool
	output              outputFormat
	// widths of a table's columns only grow, so that later rows fit under earlier ones.
	widths []int
}

func historyCommand() *cobra.Command {
	var o historyOptions
	cmd := &cobra.Command{
		Use:   "history [BUNDLE] --cluster NAME",
		Short: "Show what happened to a bundle or a cluster",
		Long: fmt.Sprintf(`Show one timeline of a bundle or a cluster, oldest first: who changed what, when it was
sent and applied, its health, drift that was repaired, and disconnects. Times are the
hub's, in UTC. "hub get --at" takes a number from the column SEQ.

The types are %s.`, strings.Trim(fmt.Sprint(v1alpha1.EntryTypes), "[]")),
		Example: `  hub history shop --cluster edge1
  hub history --cluster edge1 --since 2h --type failed,drift,disconnected
  hub history shop --cluster edge1 --follow -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE:              withClient(o.run),
	}
	flags := cmd.Flags()
	flags.StringVar(&o.cluster, "cluster", "", "`name` of the cluster (required)")
	registerSpan(flags, &o.since, &o.until)
	flags.StringSliceVar(&o.types, "type", nil, "show only these `types`, with commas between them")
	process.Suggest(flags, "type", v1alpha1.EntryTypes...)
	flags.Uint16Var(&o.limit, "limit", 100, "show the newest `number` of entries; 0 is all")
	flags.BoolVarP(&o.follow, "follow", "f", false, "go on showing entries as they come; with -o json, one a line")
	registerShowSecrets(flags, &o.showSecrets)
	o.output.register(flags)
	cmd.MarkFlagsMutuallyExclusive("follow", "until")
	cobra.CheckErr(cmd.MarkFlagRequired("cluster"))
	return cmd
}

func (o *historyOptions) request(c *client) *rest.Request {
	request := params{
		"cluster": o.cluster, "bundle": o.bundle, "since": string(o.since), "until": string(o.until),
		"limit": strconv.Itoa(int(o.limit)), "showSecrets": strconv.FormatBool(o.showSecrets), "follow": strconv.FormatBool(o.follow),
	}.on(c.own(http.MethodGet, "history"))
	for _, name := range o.types {
		request.Param("type", strings.ToLower(strings.TrimSpace(name)))
	}
	return request
}

func (o *historyOptions) run(cmd *cobra.Command, c *client, args []string) error {
	if o.bundle = strings.Join(args, ""); o.follow {
		return o.keepFollowing(cmd.Context(), c, cmd.OutOrStdout())
	}
	h, err := callPatiently[v1alpha1.History](cmd.Context(), o.request(c))
	if err != nil {
		return err
	}
	if o.warn(c, h); o.output != "" {
		return o.output.print(cmd.OutOrStdout(), h)
	} else if len(h.Items) == 0 {
		fmt.Fprintln(c.progress, "No entries.")
	}
	return o.print(cmd.OutOrStdout(), h.Items)
}

func (o *historyOptions) warn(c *client, h *v1alpha1.History) {
	for _, unknown := range h.Unknown {
		c.warn("%s", unknown)
	}
	if h.Truncated && len(h.Items) > 0 {
		fmt.Fprintf(c.progress, "These are the newest %d entries. For earlier ones, give --until %d or --limit 0.\n", len(h.Items), h.Items[0].Sequence-1)
	}
}

// keepFollowing goes on where it was after a restart of the hub, and ends well on an interrupt.
func (o *historyOptions) keepFollowing(ctx context.Context, c *client, w io.Writer) error {
	for started, reported := false, false; ; {
		var printErr error
		err := eachLine(ctx, o.request(c), func(h v1alpha1.History) bool {
			o.warn(c, &h)
			if _, err := time.Parse(time.RFC3339, string(o.since)); err != nil || len(h.Items) > 0 { // A time may still be ahead.
				o.since = point(strconv.FormatInt(h.Sequence+1, 10))
			}
			started, reported, o.limit, printErr = true, false, 0, o.print(w, h.Items)
			return printErr == nil
		})
		switch {
		case printErr != nil:
			return printErr
		case ctx.Err() != nil:
			return nil
		case !started || (apierrors.ReasonForError(err) != "" && !apierrors.IsServiceUnavailable(err)):
			return err
		case !reported:
			fmt.Fprintf(c.progress, "lost the hub; trying again: %s\n", printable.Line(err.Error()))
			reported = true
		}
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return nil
		}
	}
}

func (o *historyOptions) print(w io.Writer, entries []v1alpha1.Entry) (err error) {
	if o.output == "" {
		return o.printRows(w, entries)
	}
	for i := 0; err == nil && i < len(entries); i++ {
		if o.output == asJSON {
			err = json.NewEncoder(printable.Stream(w)).Encode(entries[i])
		} else {
			err = o.output.print(w, entries[i:i+1])
		}
	}
	return err
}

func (o *historyOptions) printRows(w io.Writer, entries []v1alpha1.Entry) error {
	var rows [][]string
	if o.widths == nil && len(entries) > 0 {
		rows = append(rows, []string{"SEQ", "TIME", "BUNDLE", "VERSION", "TYPE", "ACTOR", "MESSAGE"})
		o.widths = make([]int, len(rows[0])-1)
	}
	for _, e := range entries {
		rows = append(rows, []string{strconv.FormatInt(e.Sequence, 10), e.Time.UTC().Format(time.RFC3339), cmp.Or(e.Bundle, standing.None), numberOrNone(e.Version), string(e.Type), e.Actor, e.Message})
	}
	for _, row := range rows {
		for i := range o.widths {
			o.widths[i] = max(o.widths[i], len(row[i]))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		for i, width := range o.widths {
			if isBundle := i == 2; !isBundle || o.bundle == "" {
				fmt.Fprintf(&text, "%-*s   ", width, printable.Line(row[i]))
			}
		}
		fmt.Fprintln(&text, printable.Line(row[len(o.widths)]))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
