package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spokewire/spokewire/test/testenv"
)

// These match examples/shop.yaml.
const (
	bundleName = "shop"
	namespace  = "spokewire-demo"
	cluster    = "edge1"
)

var change = strings.NewReplacer("replicas: 2", "replicas: 3", "The shop is open", "Everything is half price")

type demo struct {
	// spokeKubeconfig is empty until there is a spoke, unless the user gave one.
	spokeKubeconfig string
	usersCluster    bool
	interactive     bool

	root, binDir, dir string
	hub               *testenv.Hub
	// undo runs in reverse at the end.
	undo []func() error
}

func (d *demo) run(ctx context.Context) (err error) {
	defer func() {
		for _, undo := range slices.Backward(d.undo) {
			err = errors.Join(err, undo())
		}
	}()
	for _, step := range []func(context.Context) error{d.prepare, d.startSpoke, d.startHubAndAgent, d.ship, d.shipChange} {
		if err := step(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return err
		}
	}
	d.suggest()
	if d.interactive {
		<-ctx.Done()
		heading("Stopping")
	}
	return nil
}

func (d *demo) prepare(context.Context) (err error) {
	if d.root, err = testenv.Root(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	d.binDir = filepath.Dir(self)
	if d.dir, err = os.MkdirTemp("", "spokewire-demo-"); err == nil {
		d.undo = append(d.undo, func() error { return os.RemoveAll(d.dir) })
	}
	return err
}

func (d *demo) startHubAndAgent(ctx context.Context) error {
	heading("Starting a hub, with its embedded MQTT broker, and an agent")
	d.hub = testenv.NewHub(d.binDir, d.dir, "")
	d.undo = append(d.undo, d.hub.Stop)
	if err := d.hub.Start(ctx); err != nil {
		return err
	}
	credentials := filepath.Join(d.dir, cluster)
	fmt.Println("$ hub cluster add", cluster, "--out", credentials)
	if output, err := d.hub.Command(ctx, "cluster", "add", cluster, "--out", credentials).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	agent := testenv.NewAgent(d.binDir, d.dir, cluster, d.spokeKubeconfig, filepath.Join(credentials, "mqtt.yaml"))
	d.undo = append(d.undo, agent.Stop)
	if err := agent.Start(ctx); err != nil {
		return err
	}
	fmt.Println("The agent has dialled the hub as cluster", cluster+".")
	return nil
}

func (d *demo) ship(ctx context.Context) error {
	heading("Shipping a Namespace, a ConfigMap, a Deployment and a Service")
	if d.usersCluster {
		d.undo = append(d.undo, func() error { return d.removeBundle(context.WithoutCancel(ctx)) })
	}
	return d.applyAndShow(ctx, "examples/")
}

func (d *demo) shipChange(ctx context.Context) error {
	heading("Shipping a change: a third replica and a new page")
	original, err := os.ReadFile(filepath.Join(d.root, "examples", "shop.yaml"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.copyPath(), []byte(change.Replace(string(original))), 0o600); err != nil {
		return err
	}
	return d.applyAndShow(ctx, d.copyPath())
}

func (d *demo) copyPath() string { return filepath.Join(d.dir, "shop.yaml") }

func (d *demo) applyAndShow(ctx context.Context, path string) error {
	if err := d.show(ctx, "apply", "-f", path, "--cluster", cluster, "--wait"); err != nil && !d.usersCluster {
		return err
	} else if err != nil {
		fmt.Println("The demo goes on. Your cluster may still be pulling the image.")
	}
	return d.show(ctx, "get", bundleName, "--cluster", cluster)
}

func (d *demo) removeBundle(ctx context.Context) error {
	if output, err := d.hub.Command(ctx, "get", bundleName).CombinedOutput(); err != nil && strings.Contains(string(output), "not found") {
		return nil
	}
	heading("Removing the bundle from your cluster")
	if err := d.show(ctx, "delete", bundleName, "--cluster", cluster, "--wait", "--timeout", "1m"); err != nil {
		return fmt.Errorf("namespace %s and its AppliedManifestWork may remain: %w", namespace, err)
	}
	fmt.Println("The CRD appliedmanifestworks.work.open-cluster-management.io stays, since other agents may use it.")
	return nil
}

// show runs a hub command in view of the user.
func (d *demo) show(ctx context.Context, args ...string) error {
	fmt.Println("$ hub", strings.Join(args, " "))
	cmd := d.hub.Command(ctx, args...)
	cmd.Dir = d.root
	output, err := cmd.CombinedOutput()
	fmt.Print(string(output))
	if err != nil {
		return fmt.Errorf("hub %s: %w", args[0], err)
	}
	return nil
}

func (d *demo) suggest() {
	heading("What to try next")
	if !d.interactive {
		fmt.Print(`Run "make demo" on a terminal: it then stays up, for commands of your own.
Run "make demo SPOKE_KUBECONFIG=FILE" to ship to a cluster of your own.
Run "bin/hub --help" for every command.
`)
		return
	}
	kubectl, err := testenv.Find(testenv.Kubectl)
	if err != nil {
		kubectl = testenv.Kubectl
	}
	fmt.Printf(`In another terminal:
  export KUBECONFIG=%[1]s PATH=%[2]s:"$PATH"
  hub get shop --cluster edge1 -o yaml
  %[3]s --kubeconfig %[4]s -n %[5]s get deployments,pods
  # Edit %[6]s, or take the Service out of it, and then:
  hub apply -f %[6]s --cluster edge1 --wait
  hub delete shop --cluster edge1 --wait

The logs are in %[7]s. Ctrl-C stops everything and removes that folder.
`, quote(d.hub.Kubeconfig), quote(d.binDir), quote(kubectl), quote(d.spokeKubeconfig), namespace, quote(d.copyPath()), d.dir)
}

// quote makes a path one word for a shell.
func quote(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }

func heading(text string) { fmt.Printf("\n== %s\n", text) }
