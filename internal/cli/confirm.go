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

const confirmFlag, confirmRemovalFlag = "confirm-prune", "confirm-removal"

// confirmation guards the deletes that no later edit can undo.
type confirmation struct {
	// prunes and removals are the flags, which confirm whatever the edit turns out to do.
	prunes, removals bool
	// stdinIsInput means that the answer cannot come from there.
	stdinIsInput bool
	given        map[string]bool
}

func (c *confirmation) register(flags *pflag.FlagSet) {
	flags.BoolVar(&c.prunes, confirmFlag, false, "do not ask before pruning a Namespace, a CRD or a PersistentVolumeClaim")
	process.IgnoreEnvironment(flags, confirmFlag)
}

func (c *confirmation) registerRemoval(flags *pflag.FlagSet) {
	flags.BoolVar(&c.removals, confirmRemovalFlag, false, "do not ask before removing a set from more clusters than its maxRemoval")
	process.IgnoreEnvironment(flags, confirmRemovalFlag)
}

// question is about one sort of delete.
type question struct{ subject, stakes, prompt, advice string }

var (
	pruneQuestion = question{
		"prune", "this would delete from the cluster, with all that they hold", "Delete them?", "--" + confirmFlag + "; --dry-run shows the whole change",
	}
	removalQuestion = question{"removal", "this would delete a set's bundles, and their objects, from many of its clusters", "Remove them?", "--" + confirmRemovalFlag}
)

// obtain asks about the precious objects and the removals that have not been confirmed yet.
func (c *confirmation) obtain(cmd *cobra.Command, edits ...*edit) error {
	var precious, removals []string
	for _, e := range edits {
		for _, p := range e.planned.Prunes {
			if p.Precious {
				precious = append(precious, fmt.Sprintf("%s, of %s", p, title(e.before)))
			}
		}
		removals = append(removals, e.planned.Removals...)
	}
	if err := c.ask(cmd, pruneQuestion, c.prunes, precious...); err != nil {
		return err
	}
	return c.ask(cmd, removalQuestion, c.removals, removals...)
}

func (c *confirmation) ask(cmd *cobra.Command, q question, byFlag bool, about ...string) error {
	var open []string
	for _, item := range about {
		if item = printable.Line(item); !byFlag && !c.given[item] {
			open = append(open, item)
		}
	}
	if len(open) == 0 {
		return nil
	}
	stakes := q.stakes + ":\n  " + strings.Join(open, "\n  ")
	terminal := c.terminal(cmd)
	if terminal == nil {
		return fmt.Errorf("%w: %s\nIf that is meant, give %s", errUnconfirmed, stakes, q.advice)
	}
	defer terminal.Close()
	fmt.Fprintf(cmd.ErrOrStderr(), "Warning: %s\n%s [y/N] ", stakes, q.prompt)
	if answer := strings.ToLower(readLine(cmd.Context(), terminal)); answer != "y" && answer != "yes" {
		return fmt.Errorf("%w: the %s was not confirmed", errUnconfirmed, q.subject)
	}
	if c.given == nil {
		c.given = map[string]bool{}
	}
	for _, item := range open {
		c.given[item] = true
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
