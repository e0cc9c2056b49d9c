package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	// A wait that ends sooner than this shows no progress.
	quietFor = time.Second
	// reconnectPause follows a watch that broke, as when the hub restarts.
	reconnectPause = 250 * time.Millisecond
)

type waitOptions struct {
	enabled bool
	timeout time.Duration
}

func (o *waitOptions) register(flags *pflag.FlagSet, usage string) {
	flags.BoolVar(&o.enabled, "wait", false, usage)
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "longest `time` for --wait; 0 is no limit")
}

// goal is a state that a bundle is to reach.
type goal struct {
	reached string
	// pending says what is missing, or "" once nothing is. Now is nil if the bundle is gone.
	pending func(wanted, now *workv1.ManifestWork) (string, error)
}

var (
	applied = goal{"applied and available", func(wanted, now *workv1.ManifestWork) (string, error) {
		switch {
		case now == nil || now.DeletionTimestamp != nil:
			return "", errors.New("it was deleted meanwhile")
		case now.Generation != wanted.Generation:
			return "", fmt.Errorf("version %d has replaced version %d", now.Generation, wanted.Generation)
		}
		return obstacle(now), nil
	}}
	deleted = goal{"deleted", func(_, now *workv1.ManifestWork) (string, error) {
		if now == nil {
			return "", nil
		}
		return obstacle(now), nil
	}}
)

// obstacle says what keeps a bundle from being applied and available at its version, or from being deleted.
func obstacle(work *workv1.ManifestWork) string {
	conditions := work.Status.Conditions
	current := func(conditionType string) *metav1.Condition {
		if c := meta.FindStatusCondition(conditions, conditionType); c != nil && c.ObservedGeneration == work.Generation {
			return c
		}
		return nil
	}
	wanted := []string{workv1.WorkApplied, workv1.WorkAvailable}
	if work.DeletionTimestamp != nil {
		if c := current(workv1.WorkDeleting); c != nil {
			return "deleting: " + c.Message
		}
		wanted = []string{bundle.ConditionDeleted}
	}
	for _, conditionType := range wanted {
		if c := current(conditionType); c == nil {
			return fmt.Sprintf("no word from cluster %s on version %d; is its agent connected?", work.Namespace, work.Generation)
		} else if c.Status != metav1.ConditionTrue {
			return fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Message)
		}
	}
	return ""
}

// forEach waits, if asked to, until each bundle has reached the goal.
func (o *waitOptions) forEach(cmd *cobra.Command, c *client, works []*workv1.ManifestWork, g goal) error {
	if !o.enabled {
		return nil
	}
	ctx := cmd.Context()
	if o.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("timed out after %s", o.timeout))
		defer cancel()
	}
	for _, work := range works {
		if err := c.await(ctx, work, g); err != nil {
			return fmt.Errorf("%s is not %s: %w", title(work), g.reached, err)
		}
		fmt.Fprintln(cmd.OutOrStdout(), title(work), g.reached)
	}
	return nil
}

// await does not stop at a failure that the agent reports, since the agent goes on trying.
func (c *client) await(ctx context.Context, wanted *workv1.ManifestWork, g goal) error {
	watchCtx, stop := context.WithCancel(ctx)
	defer stop()
	states := make(chan *workv1.ManifestWork)
	go c.follow(watchCtx, wanted, states)

	quiet, shown := time.After(quietFor), ""
	for now := wanted; ; {
		pending, err := g.pending(wanted, now)
		if pending == "" {
			return err
		}
		if quiet == nil && pending != shown {
			fmt.Fprintf(c.progress, "%s: %s\n", title(wanted), printable.Line(pending))
			shown = pending
		}
		select {
		case now = <-states:
		case <-quiet:
			quiet = nil
		case <-ctx.Done():
			return fmt.Errorf("%w: %s", context.Cause(ctx), printable.Line(pending))
		}
	}
}

// follow sends each state of a bundle after the given one, and nil when it is gone, until ctx ends.
func (c *client) follow(ctx context.Context, from *workv1.ManifestWork, states chan<- *workv1.ManifestWork) {
	version, reported := from.ResourceVersion, false
	for {
		err := c.watch(ctx, from, version, func(e v1alpha1.WatchEvent[*workv1.ManifestWork]) {
			if version = e.Object.ResourceVersion; e.Type == watch.Deleted {
				e.Object = nil
			}
			select {
			case states <- e.Object:
			case <-ctx.Done():
			}
		})
		if apierrors.IsResourceExpired(err) {
			version = ""
		} else if err != nil && !reported && ctx.Err() == nil {
			fmt.Fprintf(c.progress, "lost the hub; trying again: %s\n", printable.Line(err.Error()))
			reported = true
		}
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return
		}
	}
}

func (c *client) watch(ctx context.Context, work *workv1.ManifestWork, version string, each func(v1alpha1.WatchEvent[*workv1.ManifestWork])) error {
	stream, err := c.bundles(http.MethodGet, work.Namespace).Param("watch", "true").Param("resourceVersion", version).
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", work.Name).String()).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var e v1alpha1.WatchEvent[*workv1.ManifestWork]
		if err := decoder.Decode(&e); err != nil {
			return err
		}
		each(e)
	}
}
