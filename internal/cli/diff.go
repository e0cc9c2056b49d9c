package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

type diffOptions struct {
	input    inputOptions
	from, to int32
	style    diffStyle
	output   outputFormat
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
  hub diff -f manifests/ --selector env=prod --name shop
  hub diff shop --cluster edge1 -f manifests/`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeBundles),
		RunE:              withClient(o.run),
	}
	flags := cmd.Flags()
	o.input.register(flags)
	o.input.rollout.register(flags)
	flags.Int32Var(&o.from, "from", 0, "the `version` on the left")
	flags.Int32Var(&o.to, "to", 0, "the `version` on the right (default: the current one)")
	o.style.register(flags)
	o.output.register(flags)
	cmd.MarkFlagsMutuallyExclusive("filename", "to")
	return cmd
}

func (o *diffOptions) run(cmd *cobra.Command, c *client, args []string) error {
	if len(args) > 0 && o.input.Name != "" && o.input.Name != args[0] {
		return fmt.Errorf("the bundle is %q, but --name is %q", args[0], o.input.Name)
	} else if len(args) > 0 {
		o.input.Name = args[0]
	}
	switch {
	case (cmd.Flags().Changed("from") && o.from < 1) || (cmd.Flags().Changed("to") && o.to < 1):
		return errors.New("--from and --to take a version, and those start at 1")
	case len(o.input.paths) > 0:
		return o.ofFiles(cmd, c)
	case o.input.makesSet() || o.input.rollout.given():
		return errors.New("the flags of a set need -f")
	case o.input.Name == "" || o.input.Cluster == "":
		return errors.New("name a bundle and its --cluster, or give -f")
	}

	after, err := c.version(cmd.Context(), o.input.Cluster, o.input.Name, o.to, false)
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
	compared := outcomeOf(after, "")
	if err := o.compare(cmd, before, compared, sideLabel(after)); err != nil {
		return err
	}
	return o.output.reportDifferences(cmd, []*outcome{compared})
}

func (o *diffOptions) ofFiles(cmd *cobra.Command, c *client) error {
	edits, err := c.planInput(cmd, &o.input, false)
	if err != nil {
		return err
	}
	var outcomes []*outcome
	for _, e := range edits {
		before, after := e.before, e.planned.object
		label := title(after)
		if e.planned.Bundle != "" {
			label = after.GetNamespace() + "/" + after.GetName()
		} else if o.from != 0 {
			return fmt.Errorf("--from is for bundles, and the input has %s", label)
		}
		if o.from != 0 {
			if before, err = c.version(cmd.Context(), after.GetNamespace(), after.GetName(), o.from, false); err != nil {
				return err
			}
			after.SetAnnotations(nil) // A version has none.
		}
		if err := o.compare(cmd, before, e.planned, label+" from the input"); err != nil {
			return err
		}
		o.output.sayEffects(c.progress, e.planned)
		e.planned.DryRun, outcomes = true, append(outcomes, e.planned)
	}
	return o.output.reportDifferences(cmd, outcomes)
}

func (c *client) version(ctx context.Context, cluster, name string, number int32, previous bool) (*workv1.ManifestWork, error) {
	request := c.bundles(http.MethodGet, cluster).Name(name).SubResource("version")
	return call[workv1.ManifestWork](ctx, params{"number": strconv.Itoa(int(number)), "previous": strconv.FormatBool(previous)}.on(request), nil)
}

// compare sets the changes and the result of after, and prints them for people.
func (o *diffOptions) compare(cmd *cobra.Command, before metav1.Object, after *outcome, afterLabel string) (err error) {
	if after.Changes, err = o.style.between(before, after, afterLabel); err != nil {
		return err
	}
	sameOrder := slices.EqualFunc(workOf(before).Spec.Workload.Manifests, workOf(after.object).Spec.Workload.Manifests, func(a, b workv1.Manifest) bool { return bytes.Equal(a.Raw, b.Raw) })
	switch after.Result = updated; {
	case before.GetName() == "":
		after.Result = created
	case len(after.Changes) > 0:
	case sameOrder:
		after.Result = unchanged
		o.output.say(cmd.ErrOrStderr(), "%s and %s: no differences", sideLabel(before), afterLabel)
	default:
		o.output.say(cmd.ErrOrStderr(), "%s and %s: the same objects, in another order", sideLabel(before), afterLabel)
	}
	if o.output != "" {
		return nil
	}
	return o.style.print(cmd.OutOrStdout(), after.Changes)
}
