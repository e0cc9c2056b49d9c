// Command agent applies bundles to one cluster and reports on them. It only dials out.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/spokewire/spokewire/internal/agent"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/pkg/kube"
)

// gcPercent is low because what a bundle leaves in memory lies scattered over the heap as it was at its largest, and so keeps most of that.
const gcPercent = 35

var watchScopes = []kube.Scope{kube.ScopeAuto, kube.ScopeRoot, kube.ScopeNamespace}

type options struct {
	cluster, kubeconfig, stateDir, listen string
	driver                                driver.Name
	sourceConfig, joinToken, clientID     string
	hubIdentity, watchScope               string
	heartbeatInterval                     time.Duration
	journalSize                           string
	allowSecretData, journalSecrets       bool
	log                                   process.LogFlags
}

func main() { process.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	o := options{driver: driver.MQTT}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Apply bundles from a hub to this cluster",
		Long: `The Spokewire agent receives bundles of manifests over MQTT or NATS, applies them
to one cluster and publishes their status. It only dials out.`,
		Example: `  # With a token from "hub token create --cluster edge1"
  SPOKEWIRE_JOIN_TOKEN=spokewire1.... agent --spoke-cluster-name edge1 \
        --spoke-kubeconfig edge1.kubeconfig --state-dir /var/lib/spokewire

  # With the folder that "hub cluster add edge1 --out edge1" wrote
  agent --spoke-cluster-name edge1 --spoke-kubeconfig edge1.kubeconfig \
        --state-dir /var/lib/spokewire --workload-source-config edge1/mqtt.yaml

  # In a pod, under its service account, with probes
  agent --spoke-cluster-name edge1 --state-dir /state \
        --workload-source-config /config/mqtt.yaml --listen :8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.cluster, "spoke-cluster-name", "", "`name` of this cluster at the hub (required)")
	flags.StringVar(&o.kubeconfig, "spoke-kubeconfig", "", "kubeconfig `file` of this cluster (default: the pod's service account)")
	flags.StringVar(&o.stateDir, "state-dir", "", "`directory` for the specs that the agent holds (required)")
	flags.StringVar(&o.listen, "listen", "", "`address` for /healthz, /readyz and /metrics (default: none)")
	flags.Var(&o.driver, "workload-source-driver", "`transport` to the hub: mqtt or nats")
	flags.StringVar(&o.sourceConfig, "workload-source-config", "", "the transport's configuration `file`, mqtt.yaml or nats.yaml (required without a join token)")
	flags.StringVar(&o.joinToken, "join-token", "", "a `token` of \"hub token create\", needed only until the agent has joined")
	flags.StringVar(&o.clientID, "cloudevents-client-id", "", "`ID` of this agent in events and at the broker (default: NAME-agent)")
	flags.StringVar(&o.hubIdentity, "hub-identity", "", "`host:port` that the records on this cluster are named after (default: the first brokerHost)")
	flags.DurationVar(&o.heartbeatInterval, "heartbeat-interval", time.Minute, "`time` between heartbeats; after two and a half without one, the hub shows the cluster as offline")
	flags.BoolVar(&o.allowSecretData, "allow-secret-feedback", false, "let feedback and condition rules read the data of Secrets")
	flags.StringVar(&o.watchScope, "watch-scope", string(kube.ScopeAuto), "how far each watch reaches, a `scope`: auto, root or namespace")
	flags.StringVar(&o.journalSize, "journal-size", "16Mi", "most `bytes` that the journal takes in the state directory; 0 turns it off")
	flags.BoolVar(&o.journalSecrets, "journal-secrets", false, "write the values of Secrets to the journal, instead of tokens")
	o.log.Register(flags)
	process.Suggest(flags, "workload-source-driver", driver.MQTT, driver.NATS)
	process.Suggest(flags, "watch-scope", watchScopes...)
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("spoke-cluster-name"), cmd.MarkFlagRequired("state-dir")))
	cmd.AddCommand(journalCommand())
	return cmd
}

func (o *options) run(ctx context.Context) error {
	logger, err := o.log.Logger()
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	for err = errJoined; errors.Is(err, errJoined); {
		err = o.runOnce(ctx, logger)
	}
	return err
}

func (o *options) runOnce(ctx context.Context, logger *slog.Logger) error {
	config, err := o.agentConfig(logger)
	if err != nil {
		return err
	}
	e, err := o.readEnrolment(logger)
	if err != nil {
		return err
	}
	if config.Spoke, err = o.spokeClient(); err != nil {
		return err
	}
	var probes net.Listener
	if o.listen != "" {
		if probes, err = new(net.ListenConfig).Listen(ctx, "tcp", o.listen); err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer probes.Close()
	}
	registry := process.NewRegistry()
	config.Metrics = registry

	g, ctx := errgroup.WithContext(ctx)
	ready := func() error { return errors.New("it has not joined the hub yet") }
	if e.canConnect() {
		a, err := open(config, e)
		if err != nil {
			return err
		}
		logger.Info("agent started", "cluster", o.cluster, "enrolled", e.identity != nil, "build", process.Version())
		ready = a.Ready
		g.Go(func() error { return a.Run(ctx) })
	}
	if e.token != nil {
		g.Go(func() error { return o.join(ctx, e, logger) })
	}
	if probes != nil {
		g.Go(func() error { return process.Serve(ctx, probes, process.Probes(registry, ready), nil, logger) })
	}
	return g.Wait()
}

func open(config agent.Config, e enrolment) (_ *agent.Agent, err error) {
	config.Hub, config.Topics, config.Identity = e.broker.Host, e.broker.Topics, e.identity
	// The suffix is OCM's, so that broker rules written for its agent still fit.
	if config.Transport, err = e.broker.NewClient(config.ClientID+"-client", config.Logger); err != nil {
		return nil, err
	}
	return agent.Open(config)
}

func (o *options) agentConfig(logger *slog.Logger) (agent.Config, error) {
	config := agent.Config{
		Cluster: o.cluster, ClientID: cmp.Or(o.clientID, o.cluster+"-agent"), StateDir: o.stateDir,
		HeartbeatInterval: o.heartbeatInterval, JournalSecrets: o.journalSecrets,
		HubIdentity: o.hubIdentity, AllowSecretData: o.allowSecretData, WatchScope: kube.Scope(o.watchScope), Logger: logger,
	}
	if faults := validation.IsDNS1123Label(o.cluster); len(faults) > 0 {
		return config, fmt.Errorf("--spoke-cluster-name %q: %s", o.cluster, strings.Join(faults, "; "))
	}
	if !slices.Contains(watchScopes, config.WatchScope) {
		return config, fmt.Errorf("--watch-scope is %q; choose auto, root or namespace", o.watchScope)
	}
	if o.heartbeatInterval < heartbeat.MinInterval || o.heartbeatInterval > heartbeat.MaxInterval {
		return config, fmt.Errorf("--heartbeat-interval is %s; it must be from %s to %s", o.heartbeatInterval, heartbeat.MinInterval, heartbeat.MaxInterval)
	}
	var err error
	config.JournalBytes, err = parseJournalSize(o.journalSize)
	return config, err
}

// spokeClient never falls back on $KUBECONFIG or ~/.kube/config: the agent touches only the cluster that it is given.
func (o *options) spokeClient() (*kube.Client, error) {
	var config *rest.Config
	var err error
	if o.kubeconfig != "" {
		config, err = process.LoadKubeconfig(&clientcmd.ClientConfigLoadingRules{ExplicitPath: o.kubeconfig})
	} else if config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
		err = errors.New("it is required outside a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("--spoke-kubeconfig: %w", err)
	}
	// The number of workers bounds the load, and the API server's own fairness does the rest.
	config.QPS = -1
	config.UserAgent = "spokewire-agent/" + process.Version()
	config.WarningHandler = rest.NoWarnings{}
	return kube.NewClient(config)
}
