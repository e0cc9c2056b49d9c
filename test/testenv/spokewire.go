package testenv

import (
	"cmp"
	"context"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Hub is a "hub serve" process.
type Hub struct {
	*Process
	DataDir, Kubeconfig string
	// QuickCLI, if set, is a build without the race detector, under which a command is several times slower.
	QuickCLI string
}

// NewHub returns a hub that keeps its files in dir and is not started yet. It uses the
// embedded broker unless brokerConfig names an external one's file.
func NewHub(binDir, dir, brokerConfig string, flags ...string) *Hub {
	h := &Hub{DataDir: filepath.Join(dir, "hub")}
	h.Kubeconfig = filepath.Join(h.DataDir, "admin.kubeconfig")
	broker := []string{"--broker-config", brokerConfig}
	if brokerConfig == "" {
		broker = []string{"--broker-listen", FreeAddress()}
	}
	h.Process = newProcess(dir, filepath.Join(binDir, "hub"), ready(h.Get), append([]string{"serve", "--data-dir", h.DataDir, "--listen", FreeAddress()}, broker...)...)
	h.args = append(h.args, flags...)
	return h
}

// Config returns the admin's client configuration.
func (h *Hub) Config() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", h.Kubeconfig) }

// Get returns the body of a path, such as /metrics.
func (h *Hub) Get(ctx context.Context, path string) (string, error) {
	config, err := h.Config()
	if err != nil {
		return "", err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return "", err
	}
	return Get(ctx, client, config.Host+path)
}

// concurrentCommands keep the race detector. A delete waits with the same code as an apply.
var concurrentCommands = sets.New("record", "replay", "--follow", "delete")

// Command returns a run of the hub's command line against this hub.
func (h *Hub) Command(ctx context.Context, args ...string) *exec.Cmd {
	program := cmp.Or(h.QuickCLI, h.path)
	if slices.ContainsFunc(args, concurrentCommands.Has) {
		program = h.path
	}
	cmd := command(ctx, program, args...)
	cmd.Env = append(cmd.Env, "KUBECONFIG="+h.Kubeconfig)
	return cmd
}

// Agent is an "agent" process.
type Agent struct {
	*Process
	StateDir string
	probes   string
}

// NewAgent returns an agent that keeps its files in dir and is not started yet.
func NewAgent(binDir, dir, cluster, kubeconfig, sourceConfig string, flags ...string) *Agent {
	a := &Agent{StateDir: filepath.Join(dir, "agent"), probes: FreeAddress()}
	a.Process = newProcess(dir, filepath.Join(binDir, "agent"), ready(a.Get),
		"--spoke-cluster-name", cluster, "--spoke-kubeconfig", kubeconfig, "--state-dir", a.StateDir, "--listen", a.probes,
		"--workload-source-driver", "mqtt", "--workload-source-config", sourceConfig, "--cloudevents-client-id", cluster+"-agent")
	a.args = append(a.args, flags...)
	return a
}

// Get returns the body of a path, such as /metrics.
func (a *Agent) Get(ctx context.Context, path string) (string, error) {
	return Get(ctx, http.DefaultClient, "http://"+a.probes+path)
}

// NewStockAgent returns OCM's work agent, from its "work" binary, tuned for speed. It is not started yet, and has no probe to wait for.
func NewStockAgent(binary, dir, cluster, kubeconfig, sourceConfig string) *Process {
	return newProcess(dir, binary, func(context.Context) error { return nil }, "agent",
		"--spoke-cluster-name", cluster, "--kubeconfig", kubeconfig, "--spoke-kubeconfig", kubeconfig, "--namespace", "default",
		"--disable-leader-election", "--listen", FreeAddress(),
		"--status-sync-interval", "5s", "--kube-api-qps", "2000", "--kube-api-burst", "4000", "--workload-agent-workers", "32",
		"--workload-source-driver", "mqtt", "--workload-source-config", sourceConfig,
		"--cloudevents-client-id", cluster+"-agent", "--cloudevents-client-codecs", "manifestbundle")
}

func ready(get func(context.Context, string) (string, error)) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := get(ctx, "/readyz")
		return err
	}
}
