// Package cli holds the operator's commands. They are ordinary clients of the hub's API.
//
// Results go to standard output, and progress and warnings to standard error.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/standing"
)

// AddCommands adds the operator's commands, and the flag that they share, to the hub's root command.
func AddCommands(root *cobra.Command) {
	root.PersistentFlags().String(kubeconfigFlag, "", "the hub's admin.kubeconfig `file` (default: $KUBECONFIG)")
	root.AddCommand(applyCommand(), getCommand(), deleteCommand(), resolveCommand(), clusterCommand(), backupCommand(), recordCommand(), replayCommand())
	root.AddCommand(historyCommand(), diffCommand(), rollbackCommand(), explainCommand())
}

// group returns a command that only holds others.
func group(name, short, example string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Example: example,
		// Without these, a misspelt subcommand would print the help and succeed.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(commands...)
	return cmd
}

func registerShowSecrets(flags *pflag.FlagSet, show *bool) {
	flags.BoolVar(show, "show-secrets", false, "show the values of Secrets")
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// withClient makes a command's RunE from a function that needs the hub.
func withClient(run func(cmd *cobra.Command, c *client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := connect(cmd)
		if err != nil {
			return err
		}
		return c.explain(run(cmd, c, args))
	}
}

// outputFormat is the value of -o. It is empty for a table.
type outputFormat string

func (f *outputFormat) register(flags *pflag.FlagSet) {
	flags.VarP(f, "output", "o", "print json or yaml instead of a table")
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if value != "json" && value != "yaml" {
		return errors.New("use json or yaml")
	}
	*f = outputFormat(value)
	return nil
}

func (f *outputFormat) print(w io.Writer, value any) error {
	if *f == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	text, err := yaml.Marshal(value)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

func printTable(w io.Writer, rows [][]string) error {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = printable.Line(row[i])
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	err := table.Flush()
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(w, strings.TrimRight(line, " \n"))
	}
	return err
}

func age(created metav1.Time) string { return standing.Age(time.Now(), created) }
