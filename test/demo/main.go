// Command demo ships the example bundle through a real hub and agent to a real
// control plane. "make demo" runs it.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

func main() {
	var d demo
	flag.StringVar(&d.spokeKubeconfig, "spoke-kubeconfig", "", "`file` of the cluster to use, instead of a local control plane")
	flag.Parse()
	d.interactive = term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))

	// SIGPIPE is here so that "make demo | head" cleans up too.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := d.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "The demo failed:", err)
		os.Exit(1)
	}
}
