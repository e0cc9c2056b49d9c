package cli

import (
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spokewire/spokewire/internal/standing"
)

// editOptions are the flags of the commands that make a version.
type editOptions struct {
	dryRun       dryRun
	diff         diffStyle
	confirmation confirmation
	wait         waitOptions
	goal         goal
	output       outputFormat
}

func (o *editOptions) register(cmd *cobra.Command, waitUsage string) {
	flags := cmd.Flags()
	o.dryRun.register(flags)
	o.diff.register(flags)
	o.confirmation.register(flags)
	o.wait.register(flags, waitUsage)
	o.output.register(flags)
}

// carryOut stores no edit before all are confirmed.
func (o *editOptions) carryOut(cmd *cobra.Command, c *client, edits []*edit) error {
	if o.dryRun {
		return o.preview(cmd, edits)
	}
	if err := o.confirmation.obtain(cmd, edits...); err != nil {
		return err
	}
	o.wait.enabled = o.wait.enabled || cmd.Flags().Changed(goalFlag)
	var outcomes []*outcome
	for _, e := range edits {
		if divergence(workOf(e.before)) != nil && e.planned.Result != unchanged {
			c.warn("%s has diverged, so its cluster may hold objects that the hub does not know; those that this version lacks are pruned too", title(e.before))
		}
		stored, err := c.store(cmd.Context(), e, func(e *edit) error { return o.confirmation.obtain(cmd, e) })
		if err != nil {
			return o.output.report(cmd, outcomes, err)
		}
		outcomes = append(outcomes, stored)
		o.output.say(cmd.OutOrStdout(), "%s", stored.sentence())
		for _, p := range stored.Prunes {
			o.output.say(c.progress, "%s prunes %s", title(stored.object), p)
		}
		if len(stored.Leaves) > 0 {
			o.output.say(c.progress, "%s leaves %s", title(stored.object), stored.left())
		}
		if stored.Divergence != "" && !o.wait.enabled {
			c.warn("%s is not sent: %s", title(stored.object), obstacle(workOf(stored.object), healthy))
		}
	}
	return o.output.report(cmd, outcomes, o.wait.forEach(cmd, c, o.output, outcomes, o.goal))
}

func (o *editOptions) preview(cmd *cobra.Command, edits []*edit) (err error) {
	out := cmd.OutOrStdout()
	var outcomes []*outcome
	for _, e := range edits {
		planned := e.planned
		planned.DryRun, outcomes = true, append(outcomes, planned)
		if planned.Changes, err = o.diff.between(e.before, planned, sideLabel(planned.object)); err == nil && o.output == "" {
			err = o.diff.print(out, planned.Changes)
		}
		if err != nil {
			return err
		}
		o.output.say(out, "%s (dry run)", planned.sentence())
		o.output.sayEffects(out, planned)
	}
	return o.output.reportDifferences(cmd, outcomes)
}

func (f *outputFormat) sayEffects(w io.Writer, planned *outcome) {
	for _, p := range planned.Prunes {
		need := ""
		if p.Precious {
			need = ", which needs confirmation"
		}
		f.say(w, "%s would prune %s%s", title(planned.object), p, need)
	}
	if len(planned.Leaves) > 0 {
		f.say(w, "%s would leave %s", title(planned.object), planned.left())
	}
	for _, removal := range planned.Removals {
		f.say(w, "this needs confirmation: %s", removal)
	}
}

func (o *outcome) left() string {
	if o.Set != "" {
		return fmt.Sprintf("%s (%s)", standing.Plural(len(o.Leaves), "cluster"), someOf(o.Leaves))
	}
	return fmt.Sprintf("%s (%s)", standing.Plural(len(o.Leaves), "set"), someOf(o.Leaves))
}

// dryRun is a switch that also takes kubectl's words. The check is always the hub's.
type dryRun bool

func (d *dryRun) register(flags *pflag.FlagSet) {
	flags.VarPF(d, "dry-run", "", "have the hub check it, show the diff and what would be pruned, and store nothing").NoOptDefVal = "true"
}

func (d *dryRun) String() string   { return strconv.FormatBool(bool(*d)) }
func (d *dryRun) Type() string     { return "bool" }
func (d *dryRun) IsBoolFlag() bool { return true }

func (d *dryRun) Set(value string) error {
	on, err := strconv.ParseBool(value)
	if *d = dryRun(on || value == "server" || value == "client"); err != nil && !*d && value != "none" {
		return errors.New("give --dry-run without a value")
	}
	return nil
}
