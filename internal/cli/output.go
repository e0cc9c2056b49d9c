package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/standing"
)

// outputFormat is the value of -o. It is empty for people.
type outputFormat string

const (
	asJSON outputFormat = "json"
	asYAML outputFormat = "yaml"
)

func (f *outputFormat) register(flags *pflag.FlagSet) {
	flags.VarP(f, "output", "o", "print json or yaml, for scripts")
	process.Suggest(flags, "output", asJSON, asYAML)
}

func (f *outputFormat) String() string { return string(*f) }
func (f *outputFormat) Type() string   { return "format" }

func (f *outputFormat) Set(value string) error {
	if *f = outputFormat(value); *f != asJSON && *f != asYAML {
		return errors.New("use json or yaml")
	}
	return nil
}

// print prints nothing for people, who have been told by [outputFormat.say].
func (f *outputFormat) print(w io.Writer, value any) error {
	if *f == "" {
		return nil
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if text = append(text, '\n'); err == nil && *f == asYAML {
		text, err = printable.YAML(text)
	} else {
		w = printable.Stream(w)
	}
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}

// say prints a line for people, and nothing for scripts.
func (f *outputFormat) say(w io.Writer, format string, args ...any) {
	if *f == "" {
		printLine(w, format, args...)
	}
}

// printLine keeps whatever its arguments hold as text, on one line.
func printLine(w io.Writer, format string, args ...any) {
	fmt.Fprintln(w, printable.Line(fmt.Sprintf(format, args...)))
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

// printTables puts an empty line before each, and leaves out those that have only a heading.
func printTables(w io.Writer, tables ...[][]string) (err error) {
	for i := 0; err == nil && i < len(tables); i++ {
		if len(tables[i]) > 1 {
			fmt.Fprintln(w)
			err = printTable(w, tables[i])
		}
	}
	return err
}

func age(created metav1.Time) string { return standing.Age(time.Now(), created) }
