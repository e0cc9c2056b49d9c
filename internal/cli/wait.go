package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/standing"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// A wait that ends sooner than this shows no progress.
const quietFor = time.Second

type waitOptions struct {
	enabled bool
	timeout time.Duration
}

func (o *waitOptions) register(flags *pflag.FlagSet, usage string) {
	flags.BoolVar(&o.enabled, "wait", false, usage)
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "longest `time` for --wait; 0 is no limit. Unless it is given, a rollout counts only the time for which it is stuck")
}

func (o *waitOptions) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.timeout <= 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("%w after %s", errTimedOut, o.timeout))
}

// forEach waits, if asked to, until each set is rolled out and each bundle has reached the goal.
func (o *waitOptions) forEach(cmd *cobra.Command, c *client, output outputFormat, outcomes []*outcome, g goal) error {
	if !o.enabled {
		return nil
	}
	var patience time.Duration
	if !cmd.Flags().Changed("timeout") && slices.ContainsFunc(outcomes, func(o *outcome) bool { return o.Set != "" }) {
		o.timeout, patience = 0, o.timeout // A rollout has deadlines of its own, and may soak for hours.
	}
	ctx, cancel := o.bound(cmd.Context())
	defer cancel()
	for _, stored := range outcomes {
		if stored.Set != "" {
			if err := c.awaitRevision(ctx, cmd.OutOrStdout(), output, stored, patience); err != nil {
				return err
			}
		}
		if stored.Bundle == "" {
			continue
		}
		last, err := c.await(ctx, workOf(stored.object), g)
		reached := g.reachable(last)
		if err != nil {
			return fmt.Errorf("%s is not %s: %w", title(stored.object), reached.words(), err)
		}
		if held := standing.Current(last, bundle.ConditionHeldBack); held != nil {
			c.warn("%s: %s", title(stored.object), held.Message)
		}
		stored.Reached = reached.String()
		output.say(cmd.OutOrStdout(), "%s %s", title(stored.object), reached.words())
	}
	return nil
}

// await returns the last state that it saw of the bundle. It does not stop at a failure that
// the agent reports, since the agent goes on trying and the cluster may recover.
func (c *client) await(ctx context.Context, wanted *workv1.ManifestWork, g goal) (last *workv1.ManifestWork, _ error) {
	watchCtx, stop := context.WithCancel(ctx)
	defer stop()
	states := make(chan *workv1.ManifestWork)
	go follow(watchCtx, c, c.bundleTarget(wanted.Namespace, wanted.Name), wanted.ResourceVersion, states)

	quiet, shown, missing := time.After(quietFor), "", ""
	for now := wanted; ; {
		last = cmp.Or(now, last)
		before := missing
		var err error
		if missing, err = g.pending(wanted, now); err != nil && before != "" {
			return last, fmt.Errorf("%w; until then: %s", err, printable.Line(before))
		} else if missing == "" {
			return last, err
		}
		if quiet == nil && missing != shown {
			printLine(c.progress, "%s: %s", title(wanted), c.reassure(ctx, wanted.Namespace, missing))
			shown = missing
		}
		select {
		case now = <-states:
		case <-quiet:
			quiet = nil
		case <-ctx.Done():
			return last, fmt.Errorf("%w: %s", context.Cause(ctx), printable.Line(missing))
		}
	}
}

// reassure answers the question in an obstacle if it can. An agent says nothing of a large bundle until it has applied it.
func (c *client) reassure(ctx context.Context, cluster, obstacle string) string {
	if silence, asks := strings.CutSuffix(obstacle, askOfAgent); asks {
		if found, err := c.getCluster(ctx, cluster); err == nil && meta.IsStatusConditionTrue(found.Status.Conditions, v1alpha1.ClusterConnected) {
			return silence + "its agent is connected, and may be at work on it"
		}
	}
	return obstacle
}
