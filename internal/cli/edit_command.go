package cli

import (
	"github.com/spf13/cobra"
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
