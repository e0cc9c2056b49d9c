package cli

import (
	"errors"
	"io"
	"strconv"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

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
