package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/specdiff"
)

type diffOptions struct {
	input       inputOptions
	from, to    int32
	colour      string
	showSecrets bool
}

func diffCommand() *cobra.Command {
	var o diffOptions
	cmd := &cobra.Command{
		Use:   "diff BUNDLE --cluster NAME [--from VERSION] [--to VERSION] | -f FILE|DIR|-",
		Short: "Show what differs between two versions, or what a file would change",
		Long: `Show a YAML diff, object by object, between two versions of a bundle: by default the
current one and the last before it with other content. With -f, show what "hub apply"
with the same flags would change. Nothing is stored, and differences are no failure.

Each value of a Secret shows as a number, which is the same where the value is.`,
		Example: `  hub diff shop --cluster edge1
  hub diff shop --cluster edge1 --from 1 --to 3
  hub diff -f shop.yaml
  hub diff shop --cluster edge1 -f manifests/`,
		Args: cobra.MaximumNArgs(1),
		RunE: withClient(o.run),
	}
	flags := cmd.Flags()
	o.input.register(flags)
	flags.Int32Var(&o.from, "from", 0, "the `version` on the left")
	flags.Int32Var(&o.to, "to", 0, "the `version` on the right (default: the current one)")
	flags.StringVar(&o.colour, "color", "auto", "`when` to use colour: always, never, or auto for a terminal without $NO_COLOR")
	registerShowSecrets(flags, &o.showSecrets)
	cmd.MarkFlagsMutuallyExclusive("filename", "to")
	return cmd
}

func (o *diffOptions) run(cmd *cobra.Command, c *client, args []string) error {
	if len(args) > 0 && o.input.name != "" && o.input.name != args[0] {
		return fmt.Errorf("the bundle is %q, but --name is %q", args[0], o.input.name)
	} else if len(args) > 0 {
		o.input.name = args[0]
	}
	switch {
	case !slices.Contains([]string{"auto", "always", "never"}, o.colour):
		return fmt.Errorf("--color is %q; use auto, always or never", o.colour)
	case (cmd.Flags().Changed("from") && o.from < 1) || (cmd.Flags().Changed("to") && o.to < 1):
		return errors.New("--from and --to take a version, and those start at 1")
	case len(o.input.paths) > 0:
		return o.ofFiles(cmd, c)
	case o.input.name == "" || o.input.cluster == "":
		return errors.New("name a bundle and its --cluster, or give -f")
	}

	after, err := c.version(cmd.Context(), o.input.cluster, o.input.name, o.to, false)
	if err != nil {
		return err
	}
	var before *workv1.ManifestWork
	if o.from != 0 {
		before, err = c.version(cmd.Context(), after.Namespace, after.Name, o.from, false)
	} else if before, err = c.version(cmd.Context(), after.Namespace, after.Name, int32(after.Generation), true); apierrors.IsNotFound(err) { //nolint:gosec // It is a version.
		before, err = &workv1.ManifestWork{}, nil
	}
	if err != nil {
		return err
	}
	return o.print(cmd, before, after, sideLabel(after))
}

func (o *diffOptions) ofFiles(cmd *cobra.Command, c *client) error {
	bundles, err := o.input.read(cmd)
	if err != nil {
		return err
	}
	for _, b := range bundles {
		after, change, err := c.put(cmd.Context(), b, true) // It comes back with the hub's defaults.
		if err != nil {
			return err
		}
		before := &workv1.ManifestWork{}
		if o.from != 0 {
			before, err = c.version(cmd.Context(), b.Namespace, b.Name, o.from, false)
			after.Annotations = nil // A version has none.
		} else if change != "created" {
			before, err = call[workv1.ManifestWork](cmd.Context(), c.bundles(http.MethodGet, b.Namespace).Name(b.Name), nil)
		}
		if err != nil {
			return err
		}
		if err := o.print(cmd, before, after, b.Namespace+"/"+b.Name+" from the input"); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) version(ctx context.Context, cluster, name string, number int32, previous bool) (*workv1.ManifestWork, error) {
	request := c.bundles(http.MethodGet, cluster).Name(name).SubResource("version")
	return call[workv1.ManifestWork](ctx, params{"number": strconv.Itoa(int(number)), "previous": strconv.FormatBool(previous)}.on(request), nil)
}

func sideLabel(work *workv1.ManifestWork) string {
	switch {
	case work.Name == "":
		return "nothing"
	case work.DeletionTimestamp != nil:
		return fmt.Sprintf("%s/%s version %d, a delete", work.Namespace, work.Name, work.Generation)
	}
	return fmt.Sprintf("%s/%s version %d", work.Namespace, work.Name, work.Generation)
}

func (o *diffOptions) print(cmd *cobra.Command, before, after *workv1.ManifestWork, afterLabel string) error {
	var redactor *redact.Redactor
	if !o.showSecrets {
		redactor = redact.Numbered()
	}
	changes, err := specdiff.Bundles(before, after, redactor)
	if err != nil {
		return err
	}
	if len(changes) == 0 {
		verdict := "no differences"
		if !slices.EqualFunc(before.Spec.Workload.Manifests, after.Spec.Workload.Manifests, func(a, b workv1.Manifest) bool { return bytes.Equal(a.Raw, b.Raw) }) {
			verdict = "the same objects, in another order"
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "%s and %s: %s\n", sideLabel(before), afterLabel, verdict)
	}
	out := cmd.OutOrStdout()
	coloured := o.colour == "always" || (o.colour == "auto" && isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
	for _, change := range changes {
		text, err := change.Unified(sideLabel(before), afterLabel)
		if err == nil {
			err = printDiff(out, text, coloured)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func printDiff(w io.Writer, unified string, coloured bool) error {
	const headerLines, bold, reset = 2, "\x1b[1m", "\x1b[0m"
	colours := map[byte]string{'-': "\x1b[31m", '+': "\x1b[32m", '@': "\x1b[36m"}
	var text strings.Builder
	for i, line := range strings.Split(strings.TrimSuffix(unified, "\n"), "\n") {
		line = printable.Line(line)
		switch {
		case coloured && i < headerLines:
			line = bold + line + reset
		case coloured && line != "" && colours[line[0]] != "":
			line = colours[line[0]] + line + reset
		}
		text.WriteString(line + "\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
