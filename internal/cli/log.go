package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
)

// Location is where a hub keeps its state. The last two are for PostgreSQL.
type Location struct{ DataDir, DatabaseURL, KeysDir string }

// Offline works on the data directory of a hub that is not running.
type Offline struct {
	// Running returns the kubeconfig of the hub that is running there after all, or "".
	Running func(dataDir string) string
	Verify  func(ctx context.Context, at Location) (v1alpha1.Audit, error)
	Rebuild func(ctx context.Context, at Location) (v1alpha1.Rebuilt, error)
	Erase   func(ctx context.Context, at Location, want v1alpha1.Erase, dryRun bool) (v1alpha1.Erased, error)
}

// LogCommand returns "hub log".
func LogCommand(offline Offline) *cobra.Command {
	return group("log", "Export, verify and rebuild the hub's event log, or erase a Secret from it", "  hub log verify",
		exportCommand(), verifyCommand(offline), rebuildCommand(offline), eraseCommand(offline))
}

func exportCommand() *cobra.Command {
	var cluster, name, path string
	var since, until point
	var showSecrets bool
	cmd := &cobra.Command{
		Use:   "export [--cluster NAME] [--since SEQ|TIME] [--until SEQ|TIME] [-o FILE]",
		Short: `Write the log as a recording, for "hub replay" and jq`,
		Long: `Write the log as a recording: JSON Lines of CloudEvents, in which each version and each
status has the form that it has on the wire. With --since, each bundle's version and
status at that point come first. FILE appears, or is replaced, only once it is whole.`,
		Example: `  hub log export --cluster edge1 --since 2h -o edge1.jsonl
  hub log export | jq -r .type | sort | uniq -c`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			query := params{"cluster": cluster, "bundle": name, "since": string(since), "until": string(until), "showSecrets": strconv.FormatBool(showSecrets)}
			body, err := query.on(c.own(http.MethodGet, "log")).Stream(cmd.Context())
			if err != nil {
				return err
			}
			defer body.Close()
			write := func(w io.Writer) error {
				if _, err := io.Copy(w, body); err != nil {
					return fmt.Errorf("the export is not complete: %w", err)
				}
				return nil
			}
			if path == "-" {
				return write(process.Shielded(cmd.OutOrStdout()))
			}
			if err = writeWhole(path, write); err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "log exported to", path)
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&cluster, "cluster", "", "`name` of the cluster (default: all)")
	flags.StringVar(&name, "bundle", "", "`name` of one of its bundles (default: all)")
	registerSpan(flags, &since, &until)
	flags.StringVarP(&path, "output", "o", "-", "`file` to write, or - for standard output")
	registerShowSecrets(flags, &showSecrets)
	return cmd
}

// onLog adds --data-dir to a command, and returns how to run its request either way.
func onLog[T any](cmd *cobra.Command, request func(*client) *rest.Request, o Offline, offline func(context.Context, Location) (T, error)) func() (*T, error) {
	var at Location
	flags := cmd.Flags()
	flags.StringVar(&at.DataDir, "data-dir", "", "the hub's data `directory`, which also serves if it is stopped or cannot start")
	flags.StringVar(&at.DatabaseURL, "database-url", "", "with --data-dir, the PostgreSQL `URL` of a hub that is stopped")
	flags.StringVar(&at.KeysDir, "keys-dir", "", "with --database-url, the `directory` of its keys (default: --data-dir)")
	return func() (*T, error) {
		// One from the environment is meant for "hub serve".
		if at.DataDir == "" && at.DatabaseURL != "" && at.DatabaseURL != os.Getenv("SPOKEWIRE_DATABASE_URL") {
			return nil, errors.New("--database-url needs --data-dir; leave both out to ask the hub that is running")
		}
		if at.DataDir != "" {
			kubeconfig := o.Running(at.DataDir)
			if kubeconfig == "" {
				result, err := offline(cmd.Context(), at)
				return &result, err
			} else if err := cmd.Flags().Set(kubeconfigFlag, kubeconfig); err != nil {
				return nil, err
			}
		}
		c, err := connect(cmd)
		if err != nil {
			return nil, err
		}
		result, err := callPatiently[T](cmd.Context(), request(c))
		return result, c.exitError(err)
	}
}

func verifyCommand(offline Offline) *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "verify [--data-dir DIR]",
		Short: "Find damaged events, and projections that differ from them",
		Long: `Check the database, every event and manifest, that no event is missing, and that each
projection equals a fresh fold of the events. The hub goes on working meanwhile.`,
		Example: `  hub log verify
  hub log verify --data-dir data`,
		Args: cobra.NoArgs,
	}
	verify := onLog(cmd, func(c *client) *rest.Request { return c.own(http.MethodGet, "log", "verify") }, offline, offline.Verify)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		audit, err := verify()
		if err != nil {
			return err
		}
		if output != "" {
			err = output.print(cmd.OutOrStdout(), audit)
		} else {
			printAudit(cmd.OutOrStdout(), audit)
		}
		switch {
		case audit.Damage.Count > 0:
			return fmt.Errorf(`the log is damaged in %s; keep a copy of the data directory, and "hub restore" a backup`, count(audit.Damage.Count, "place", "places"))
		case audit.Mismatches.Count > 0:
			return fmt.Errorf(`the events are sound, and %s from them; run "hub log rebuild"`, count(audit.Mismatches.Count, "projection differs", "projections differ"))
		}
		return err
	}
	output.register(cmd.Flags())
	return cmd
}

func printAudit(w io.Writer, audit *v1alpha1.Audit) {
	for _, faults := range []v1alpha1.Faults{audit.Damage, audit.Mismatches} {
		if more := faults.Count - len(faults.First); more > 0 {
			faults.First = append(slices.Clip(faults.First), fmt.Sprintf("and %d more", more))
		}
		for _, fault := range faults.First {
			fmt.Fprintln(w, printable.Line(fault))
		}
	}
	if len(audit.Unchecked) > 0 {
		fmt.Fprintln(w, "not compared with their projections, for that damage:", printable.Line(strings.Join(audit.Unchecked, ", ")))
	}
	if audit.Outdated && audit.Damage.Count == 0 {
		fmt.Fprintf(w, "log verified up to event %d: %s and %s are sound; the next start rebuilds the projections\n",
			audit.Sequence, count(audit.Events, "event", "events"), count(audit.Manifests, "manifest", "manifests"))
	} else if audit.Damage.Count+audit.Mismatches.Count == 0 {
		fmt.Fprintf(w, "log verified up to event %d: %s, %s and the projections of %s are sound\n",
			audit.Sequence, count(audit.Events, "event", "events"), count(audit.Manifests, "manifest", "manifests"), count(audit.Clusters, "cluster", "clusters"))
	}
}

func rebuildCommand(offline Offline) *cobra.Command {
	var output outputFormat
	cmd := &cobra.Command{
		Use:   "rebuild [--data-dir DIR]",
		Short: "Rebuild the projections from the events",
		Long: `Fold every event afresh, and replace each projection that differs. No event is changed.
It refuses a log whose events are damaged or missing, of which a fold would know less
than the projections do. The hub goes on working meanwhile.`,
		Example: `  hub log rebuild
  hub log rebuild --data-dir data`,
		Args: cobra.NoArgs,
	}
	rebuild := onLog(cmd, func(c *client) *rest.Request { return c.own(http.MethodPost, "log", "rebuild") }, offline, offline.Rebuild)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		result, err := rebuild()
		if err != nil {
			return err
		}
		output.say(cmd.OutOrStdout(), "projections rebuilt: %s", count(result.Repaired, "row was repaired", "rows were repaired"))
		return output.print(cmd.OutOrStdout(), result)
	}
	output.register(cmd.Flags())
	return cmd
}
