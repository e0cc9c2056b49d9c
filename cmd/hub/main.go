// Command hub is Spokewire's server, and the operator's client for it.
package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/cli"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/hub"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/quota"
)

// A certificate ends at a whole second.
const minLifetime = 3 * time.Second

func main() { process.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "hub",
		Short: "Ship bundles of Kubernetes manifests to clusters",
		Long: `The Spokewire hub ships bundles of Kubernetes manifests to clusters over MQTT, and
keeps their status. "hub serve" runs it; the other commands are its clients.`,
		Example: `  hub serve --data-dir data &
  export KUBECONFIG=data/admin.kubeconfig
  hub cluster add edge1 --out edge1
  hub apply -f manifests/ --cluster edge1 --name shop --wait
  hub get shop --cluster edge1
  hub explain`,
	}
	root.AddCommand(serveCommand(), restoreCommand(), kubeconfigCommand(), cli.TokenCommand(), cli.KeysCommand())
	root.AddCommand(cli.LogCommand(cli.Offline{Running: hub.RunningIn, Verify: located(hub.VerifyLog), Rebuild: located(hub.RebuildLog), Erase: erase}))
	cli.AddCommands(root)
	return root
}

func located[T any](run func(context.Context, hub.Storage) (T, error)) func(context.Context, cli.Location) (T, error) {
	return func(ctx context.Context, at cli.Location) (T, error) { return run(ctx, hub.Storage(at)) }
}

func erase(ctx context.Context, at cli.Location, want v1alpha1.Erase, dryRun bool) (v1alpha1.Erased, error) {
	return hub.EraseFromLog(ctx, hub.Storage(at), want, dryRun)
}

func serveCommand() *cobra.Command {
	config := hub.Config{BrokerDriver: driver.MQTT}
	var log process.LogFlags
	cmd := &cobra.Command{
		Use:   "serve --data-dir DIR",
		Short: "Run the hub",
		Long: `Run the hub: its HTTPS API, with /healthz, /readyz and /metrics, and an MQTT broker
unless --broker-config names another. Once it is ready it writes DIR/admin.kubeconfig.

With --database-url the log is in PostgreSQL, and several replicas may serve it, each with
a DIR of its own and all with the same keys. One at a time leads.`,
		Example: `  # On this machine only
  hub serve --data-dir data

  # For agents elsewhere
  hub serve --data-dir data --broker-listen :8883 --broker-advertise hub.example.com

  # With a broker of your own
  hub serve --data-dir data --broker-config mqtt.yaml
  hub serve --data-dir data --broker-driver nats --broker-config nats.yaml

  # One of several replicas
  hub serve --data-dir data --keys-dir keys --database-url postgres://hub@db.example.com/hub --broker-config mqtt.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.BrokerConfig != "" && (cmd.Flags().Changed("broker-listen") || config.Broker.Advertise != "") {
				return errors.New("--broker-listen and --broker-advertise are for the embedded broker, which --broker-config replaces")
			}
			if config.BrokerDriver != driver.MQTT && config.BrokerConfig == "" {
				return errors.New("--broker-driver nats needs --broker-config: the embedded broker speaks only MQTT")
			}
			if config.StatusRetention < 0 {
				return errors.New("--status-retention is negative; use 0 to keep every status")
			}
			if config.CertificateLifetime < minLifetime {
				return fmt.Errorf("--certificate-lifetime must be at least %s", minLifetime)
			}
			if rates := config.ClusterRates; min(rates.Events, rates.Bytes) < 0 || max(rates.Events, rates.Bytes) > quota.MaxRate {
				return fmt.Errorf("--cluster-event-rate and --cluster-byte-rate must be from 1 to %d, or 0 for no limit", quota.MaxRate)
			}
			if config.Logger, err = log.Logger(); err != nil {
				return err
			}
			hub.CollectGarbageRarely()
			return hub.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.DataDir, "data-dir", "", "`directory` for the event log, keys and admin.kubeconfig (required)")
	flags.StringVar(&config.DatabaseURL, "database-url", "", "PostgreSQL `URL` for the event log, instead of SQLite in --data-dir; PGPASSWORD may hold its password")
	flags.StringVar(&config.KeysDir, "keys-dir", "", "`directory` of hub.key and ca.pem, which replicas share (default: --data-dir)")
	flags.StringVar(&config.API.Listen, "listen", "127.0.0.1:8443", "`address` of the API")
	flags.StringVar(&config.API.Advertise, "advertise", "", "`host`[:port] at which clients reach the API (default: from --listen)")
	flags.StringVar(&config.Broker.Listen, "broker-listen", "127.0.0.1:8883", "`address` of the embedded broker, for MQTT and WebSocket alike")
	flags.StringVar(&config.Broker.Advertise, "broker-advertise", "", "`host`[:port] at which agents reach it (default: from --broker-listen)")
	flags.StringVar(&config.BrokerConfig, "broker-config", "", "mqtt.yaml or nats.yaml `file` of an external broker, instead of the embedded one")
	flags.Var(&config.BrokerDriver, "broker-driver", "`transport` that --broker-config is for: mqtt or nats")
	flags.StringVar(&config.Source, "source-id", "", "`ID` of this hub in topics and events, fixed at the first start (default: from --broker-config, else hub)")
	flags.DurationVar(&config.StatusRetention, "status-retention", 30*24*time.Hour, "`time` for which the log keeps a status that a later one has replaced; 0 is for ever")
	flags.DurationVar(&config.CertificateLifetime, "certificate-lifetime", enrolment.DefaultLifetime, "`time` for which an enrolled agent's certificate is valid; it is renewed after a third")
	flags.IntVar(&config.ClusterRates.Events, "cluster-event-rate", 2000, "most `events` a second that one cluster may send for long; 0 is no limit")
	flags.IntVar(&config.ClusterRates.Bytes, "cluster-byte-rate", 4<<20, "most `bytes` a second that one cluster may send for long, unpacked; 0 is no limit")
	log.Register(flags)
	process.Suggest(flags, "broker-driver", driver.MQTT, driver.NATS)
	cobra.CheckErr(cmd.MarkFlagRequired("data-dir"))
	return cmd
}
