package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/replay"
	"github.com/spokewire/spokewire/pkg/kube"
)

const spokeFlag = "spoke-kubeconfig"

type replayOptions struct {
	replay.Options
	spoke      replay.Spoke
	kubeconfig string
	output     outputFormat
}

func replayCommand() *cobra.Command {
	var o replayOptions
	cmd := &cobra.Command{
		Use:   "replay FILE|-",
		Short: "Run a recording through the agent's rules",
		Long: `Run a recording through the agent's own rules: print each verdict with its reason, the
anomalies and the final state. It needs no hub, broker or cluster. Recordings come from
"hub log export", "hub record" and "agent journal".

With --spoke-kubeconfig, also apply each accepted spec to a scratch cluster, and compare
the statuses there with the recorded ones.`,
		Example: `  hub replay edge1.jsonl
  hub replay edge1.jsonl --bundle shop --until 2026-03-01T03:10:00Z
  hub replay edge1.jsonl --spoke-kubeconfig scratch.kubeconfig`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		RunE:              func(cmd *cobra.Command, args []string) error { return o.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Cluster, "cluster", "", "show only the cluster with this `name`")
	flags.StringVar(&o.Bundle, "bundle", "", "show only the bundle with this `name` or resource ID")
	flags.Var(&o.Until, "until", "stop after this line, or this time in RFC 3339")
	o.output.register(flags)
	flags.StringVar(&o.kubeconfig, spokeFlag, "", "kubeconfig `file` of a scratch cluster to apply the specs to")
	flags.BoolVar(&o.spoke.Force, "force", false, "apply even to a cluster that an agent manages")
	flags.DurationVar(&o.spoke.Timeout, "timeout", 30*time.Second, "`time` to wait for the cluster to reach the recorded statuses")
	process.IgnoreEnvironment(flags, spokeFlag, "force") // The agent's variable names a real cluster.
	return cmd
}

func (o *replayOptions) run(cmd *cobra.Command, path string) error {
	out := printable.Stream(cmd.OutOrStdout())
	switch o.output {
	case asJSON:
		return o.replay(cmd, path, replay.JSON(out))
	case asYAML: // Unlike the other two, it is printed at the end.
		var whole bytes.Buffer
		err := o.replay(cmd, path, replay.JSON(&whole))
		if whole.Len() == 0 {
			return err
		}
		return errors.Join(err, o.output.print(out, json.RawMessage(whole.Bytes())))
	default:
		return o.replay(cmd, path, replay.Text(out))
	}
}

func (o *replayOptions) replay(cmd *cobra.Command, path string, out replay.Printer) error {
	if o.kubeconfig == "" && cmd.Flags().Changed(spokeFlag) {
		return errors.New("--spoke-kubeconfig is empty; name the file of a scratch cluster")
	}
	name, in := "standard input", cmd.InOrStdin()
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		name, in = path, file
	}

	var err error
	if o.kubeconfig == "" {
		err = replay.Run(cmd.Context(), in, o.Options, out)
	} else if o.spoke.Client, err = spokeClient(o.kubeconfig); err != nil {
		return fmt.Errorf("--spoke-kubeconfig: %w", err)
	} else {
		o.spoke.Progress = cmd.ErrOrStderr()
		err = o.runOnSpoke(cmd.Context(), in, out)
	}
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted")
	} else if err != nil {
		return fmt.Errorf("replay %s: %w", name, err)
	}
	return nil
}

// runOnSpoke works on a copy, since it reads twice what may be a pipe or still growing.
func (o *replayOptions) runOnSpoke(ctx context.Context, in io.Reader, out replay.Printer) error {
	kept, err := os.CreateTemp("", "replay-")
	if err != nil {
		return err
	}
	defer kept.Close()
	_ = os.Remove(kept.Name()) // It may have Secrets, and now goes with the process.
	size, err := io.Copy(kept, in)
	if err != nil {
		return err
	}
	return o.spoke.Run(ctx, io.NewSectionReader(kept, 0, size), o.Options, out)
}

// spokeClient reads the one file. $KUBECONFIG and ~/.kube/config are seldom scratch clusters.
func spokeClient(path string) (*kube.Client, error) {
	config, err := process.LoadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: path})
	if err != nil {
		return nil, err
	}
	config.QPS, config.UserAgent, config.WarningHandler = -1, "spokewire-replay/"+process.Version(), rest.NoWarnings{}
	return kube.NewClient(config)
}
