package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/recording"
)

type recordOptions struct {
	brokerConfig, cluster, path string
	driver                      driver.Name
	showSecrets                 bool
	duration                    time.Duration
	progress                    io.Writer
}

func recordCommand() *cobra.Command {
	o := recordOptions{driver: driver.MQTT}
	cmd := &cobra.Command{
		Use:   "record -o FILE",
		Short: "Record the events that pass the broker",
		Long: `Record the events that pass a broker, for "hub replay" or jq, until Ctrl-C. It only
listens. Without --broker-config it asks the hub, which listens at its own broker. With
it, no hub is needed, and the traffic may be that of stock OCM or Maestro.`,
		Example: `  hub record --cluster edge1 -o edge1.jsonl
  hub record --broker-config mqtt.yaml --duration 10m -o traffic.jsonl
  hub record --duration 1m -o - | hub replay -`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVarP(&o.path, "output", "o", "", "new `file` to write, or - for standard output (required)")
	flags.StringVar(&o.brokerConfig, "broker-config", "", "mqtt.yaml or nats.yaml `file` of the broker (default: ask the hub)")
	flags.Var(&o.driver, "broker-driver", "`transport` that --broker-config is for: mqtt or nats")
	process.Suggest(flags, "broker-driver", driver.MQTT, driver.NATS)
	flags.StringVar(&o.cluster, "cluster", "", "record only the cluster with this `name`")
	flags.BoolVar(&o.showSecrets, "show-secrets", false, "record the values of Secrets, instead of tokens")
	flags.DurationVar(&o.duration, "duration", 0, "`time` after which to stop (default: until Ctrl-C)")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
	return cmd
}

func (o *recordOptions) run(cmd *cobra.Command) error {
	if o.duration < 0 {
		return errors.New("--duration must not be negative")
	} else if o.driver != driver.MQTT && o.brokerConfig == "" {
		return errors.New("--broker-driver needs --broker-config")
	}
	file, err := recording.Create(o.path, process.Shielded(cmd.OutOrStdout()))
	if err != nil {
		return fmt.Errorf("-o: %w", err)
	}
	ctx, stop := context.WithCancel(cmd.Context())
	defer stop()
	o.progress = cmd.ErrOrStderr()
	out := &recordedLines{w: file, onFirst: sync.OnceFunc(func() {
		if fmt.Fprintln(o.progress, "Subscribed and recording; Ctrl-C stops"); o.duration > 0 {
			time.AfterFunc(o.duration, stop)
		}
	})}

	if o.brokerConfig != "" {
		err = o.fromBroker(ctx, out)
	} else {
		err = withClient(func(_ *cobra.Command, c *client, _ []string) error { return o.fromHub(ctx, c, out) })(cmd, nil)
	}
	if err = errors.Join(err, file.Close()); err == nil {
		fmt.Fprintf(o.progress, "Recorded %d event(s)\n", max(out.count-1, 0))
	}
	return err
}

// recordedLines is given a line at a time, of which the first is the header.
type recordedLines struct {
	w       io.Writer
	onFirst func()
	count   int
}

func (r *recordedLines) Write(line []byte) (int, error) {
	n, err := r.w.Write(line)
	if err == nil {
		r.count++
		r.onFirst()
	}
	return n, err
}

func (o *recordOptions) warnLost(cause error) {
	fmt.Fprintln(o.progress, "Warning: the connection has ended, and the recording will have a gap:", printable.Line(cause.Error()))
}

func (o *recordOptions) fromBroker(ctx context.Context, out *recordedLines) error {
	broker, err := driver.Load(o.driver, o.brokerConfig)
	if err != nil {
		return fmt.Errorf("--broker-config: %w", err)
	}
	err = recording.Capture{NewClient: broker.NewClient, Topics: broker.Topics, Cluster: o.cluster, ShowSecrets: o.showSecrets, OnLost: o.warnLost}.Run(ctx, out)
	if err != nil && out.count == 0 {
		return fmt.Errorf("broker %s: %w\nA recorder must be able to read every topic in %s. For a hub's embedded broker, leave out --broker-config", broker.Host, err, o.brokerConfig)
	}
	return err
}

// fromHub goes on through a restart of the hub, once it has begun, but not past the end of its access.
func (o *recordOptions) fromHub(ctx context.Context, c *client, out *recordedLines) error {
	var lostAt time.Time
	for {
		before := out.count
		lost, err := o.copyTraffic(ctx, c, out, lostAt)
		switch {
		case err != nil || ctx.Err() != nil:
			return err
		case out.count == 0 || apierrors.IsUnauthorized(lost):
			return lost
		case out.count > before:
			lostAt = time.Now()
			o.warnLost(lost)
		}
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return nil
		}
	}
}

// copyTraffic copies whole lines. It returns why the stream has ended, or else why a line cannot be written.
func (o *recordOptions) copyTraffic(ctx context.Context, c *client, out io.Writer, lostAt time.Time) (lost, _ error) {
	request := c.own(http.MethodGet, "traffic").Param("showSecrets", strconv.FormatBool(o.showSecrets))
	body, lost := request.Param("cluster", o.cluster).Stream(ctx)
	if lost != nil {
		return lost, nil
	}
	defer body.Close()
	for lines := bufio.NewReader(body); ; {
		line, lost := lines.ReadBytes('\n')
		if lost != nil {
			return fmt.Errorf("the hub has stopped sending: %w", lost), nil
		}
		if _, err := out.Write(line); err != nil {
			return nil, err
		}
		if !lostAt.IsZero() {
			if _, err := out.Write(recording.Marshal(recording.Outage(lostAt), nil, recording.MaxLineBytes)); err != nil {
				return nil, err
			}
			lostAt = time.Time{}
		}
	}
}
