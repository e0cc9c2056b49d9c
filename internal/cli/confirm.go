package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
)

const confirmFlag = "confirm-prune"

// confirmation guards the prunes that no later edit can undo.
type confirmation struct {
	// all is the flag, which confirms whatever the edit turns out to prune.
	all bool
	// stdinIsInput means that the answer cannot come from there.
	stdinIsInput bool
	given        map[string]bool
}

func (c *confirmation) register(flags *pflag.FlagSet) {
	flags.BoolVar(&c.all, confirmFlag, false, "do not ask before pruning a Namespace, a CRD or a PersistentVolumeClaim")
	process.IgnoreEnvironment(flags, confirmFlag)
}

// obtain asks about the precious objects that have not been confirmed yet.
func (c *confirmation) obtain(cmd *cobra.Command, edits ...*edit) error {
	var open []string
	for _, e := range edits {
		for _, p := range e.planned.Prunes {
			if object := printable.Line(fmt.Sprintf("%s, of %s", p, title(e.before))); p.Precious && !c.all && !c.given[object] {
				open = append(open, object)
			}
		}
	}
	if len(open) == 0 {
		return nil
	}
	stakes := "this would delete from the cluster, with all that they hold:\n  " + strings.Join(open, "\n  ")
	terminal := c.terminal(cmd)
	if terminal == nil {
		return fmt.Errorf("%w: %s\nIf that is meant, give --%s; --dry-run shows the whole change", errUnconfirmed, stakes, confirmFlag)
	}
	defer terminal.Close()
	fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s\nDelete them? [y/N] ", stakes)
	if answer := strings.ToLower(readLine(cmd.Context(), terminal)); answer != "y" && answer != "yes" {
		return fmt.Errorf("%w: the prune was not confirmed", errUnconfirmed)
	}
	if c.given == nil {
		c.given = map[string]bool{}
	}
	for _, object := range open {
		c.given[object] = true
	}
	return nil
}

// terminal returns nil if nobody would see the question, or could answer it.
func (c *confirmation) terminal(cmd *cobra.Command) io.ReadCloser {
	switch {
	case !process.IsTerminal(os.Stderr):
	case c.stdinIsInput:
		if tty, err := os.Open("/dev/tty"); err == nil {
			return tty
		}
	case process.IsTerminal(cmd.InOrStdin()):
		return io.NopCloser(cmd.InOrStdin())
	}
	return nil
}

// readLine returns "" on an interrupt. It leaves the next line to the next question.
func readLine(ctx context.Context, terminal io.Reader) string {
	lines := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(terminal).ReadString('\n')
		lines <- strings.TrimSpace(line)
	}()
	select {
	case line := <-lines:
		return line
	case <-ctx.Done():
		return ""
	}
}
