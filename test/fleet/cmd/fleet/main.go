// Command fleet connects simulated clusters to a hub, to try rollouts without a real fleet.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fleet"
)

var regions = []string{"north", "east", "south", "west"}

type options struct {
	kubeconfig, prefix  string
	clusters, canaries  int
	labels              map[string]string
	failOn, unhealthyOn string
	podStartup          time.Duration
	keep                bool
	log                 process.LogFlags
}

func main() { process.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "fleet",
		Short: "Connect simulated clusters to a hub",
		Long: `Registers simulated clusters at a hub and runs their agents until it is interrupted. The
connections and the protocol are real. Nothing is applied anywhere: the spokes are simulated.

Each cluster has the value "index" and the labels "region" (north, east, south or west), "tier"
(canary or main) and ` + fleet.SimulatedLabel + `=true. Every BundleSet that selects them counts
them as it would real ones, so use a hub that runs nothing of value.`,
		Example: `  # 500 clusters, on which a bundle with the image tag "broken" never gets healthy
  go run ./test/fleet/cmd/fleet --kubeconfig data/admin.kubeconfig --clusters 500 --unhealthy-on :broken`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the hub's admin.kubeconfig `file` (required)")
	flags.IntVar(&o.clusters, "clusters", 100, "`number` of clusters; each takes a file descriptor here and at the broker")
	flags.IntVar(&o.canaries, "canaries", 1, "`number` of them with the label tier=canary")
	flags.StringVar(&o.prefix, "prefix", "sim", "`start` of each cluster's name")
	flags.StringToStringVar(&o.labels, "label", nil, "further labels for every cluster, as `key=value`")
	flags.StringVar(&o.failOn, "fail-on", "", "a bundle whose manifests have this `text` fails to apply")
	flags.StringVar(&o.unhealthyOn, "unhealthy-on", "", "a bundle whose manifests have this `text` never gets healthy")
	flags.DurationVar(&o.podStartup, "pod-startup", 2*time.Second, "`time` that a changed workload takes to get healthy")
	flags.BoolVar(&o.keep, "keep", false, "leave the clusters at the hub at the end")
	o.log.Register(flags)
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("kubeconfig"), flags.Set("log-level", "error")))
	flags.Lookup("log-level").DefValue, flags.Lookup("log-level").Changed = "error", false // Thousands of agents would each say that they have connected.
	return cmd
}

func (o *options) run(ctx context.Context, out io.Writer) (err error) {
	switch {
	case o.clusters < 1:
		return fmt.Errorf("--clusters is %d; it must be at least 1", o.clusters)
	case o.canaries < 0 || o.canaries > o.clusters:
		return fmt.Errorf("--canaries is %d; it must be from 0 to --clusters, which is %d", o.canaries, o.clusters)
	case o.podStartup <= 0:
		return fmt.Errorf("--pod-startup is %s; it must be more than 0", o.podStartup)
	}
	logger, err := o.log.OwnLogger()
	if err != nil {
		return err
	}
	hub, err := process.LoadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.kubeconfig})
	if err != nil {
		return fmt.Errorf("--kubeconfig: %w", err)
	}
	f, err := fleet.New(fleet.Config{Hub: hub, Outcome: o.outcome, PodStartup: o.podStartup, Logger: logger})
	if err != nil {
		return err
	}
	defer func() {
		if f.Stop(); !o.keep && len(f.Clusters()) > 0 {
			fmt.Fprintf(out, "Removing %d simulated clusters from the hub.\n", len(f.Clusters()))
			err = errors.Join(err, f.Remove(context.WithoutCancel(ctx)))
		}
	}()

	fmt.Fprintf(out, "Registering %d clusters at %s. The spokes are simulated: nothing is applied anywhere.\n", o.clusters, hub.Host)
	if err := f.Add(ctx, o.sites()...); err != nil {
		return err
	}
	report(ctx, f, out)
	return nil
}

func (o *options) sites() []fleet.Site {
	sites := make([]fleet.Site, o.clusters)
	for i := range sites {
		labels := map[string]string{"region": regions[i%len(regions)], "tier": "main"}
		if i < o.canaries {
			labels["tier"] = "canary"
		}
		maps.Copy(labels, o.labels)
		sites[i] = fleet.Site{Name: fmt.Sprintf("%s-%05d", o.prefix, i), Labels: labels, Values: v1alpha1.Values{"index": json.RawMessage(strconv.Itoa(i))}}
	}
	return sites
}

func (o *options) outcome(_ string, spec bundle.Spec) fleet.Outcome {
	has := func(text string) bool {
		return text != "" && slices.ContainsFunc(spec.Work.Workload.Manifests, func(m workv1.Manifest) bool { return bytes.Contains(m.Raw, []byte(text)) })
	}
	switch {
	case has(o.failOn):
		return fleet.ApplyFailed
	case has(o.unhealthyOn):
		return fleet.Unhealthy
	}
	return fleet.Healthy
}

// report prints a line each second in which something has changed, until ctx ends.
func report(ctx context.Context, f *fleet.Fleet, out io.Writer) {
	for last, ticks := "", time.Tick(time.Second); ; {
		clusters, specs := f.Clusters(), 0
		for _, c := range clusters {
			specs += len(c.Applied())
		}
		if line := fmt.Sprintf("%d of %d simulated clusters connected, %d specs acted on", f.Connected(), len(clusters), specs); line != last {
			fmt.Fprintln(out, line)
			last = line
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
