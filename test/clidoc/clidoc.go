// Package clidoc keeps docs/cli.md true to the commands. Each program's test checks its own part.
package clidoc

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/process"
)

// page is relative to a program's folder.
const page = "../../docs/cli.md"

var update = flag.Bool("update", false, "rewrite the generated parts of docs/cli.md")

// Check fails unless the page's part on a program is what its commands say, and each command line on the page is one that it takes.
func Check(t *testing.T, root *cobra.Command) {
	t.Helper()
	lock := flock.New(page) // The two programs' tests run at once.
	require.NoError(t, lock.Lock())
	defer lock.Close()
	content, err := os.ReadFile(page)
	require.NoError(t, err)
	begin, end := fmt.Sprintf("<!-- Generated from the commands of %s. -->\n", root.Name()), "<!-- End of what is generated. -->\n"
	before, rest, begins := strings.Cut(string(content), begin)
	written, after, ends := strings.Cut(rest, end)
	require.True(t, begins && ends, "%s lacks %q or %q", page, begin, end)

	var generated strings.Builder
	for cmd := range process.Commands(root) {
		describe(&generated, cmd)
	}
	if *update {
		require.NoError(t, os.WriteFile(page, []byte(before+begin+generated.String()+end+after), 0o644))
	} else {
		assert.Equal(t, generated.String(), written, `run "go test ./cmd/... -update"`)
	}
	checkLines(t, root, before+generated.String()+after)
}

func describe(w *strings.Builder, cmd *cobra.Command) {
	heading := "###"
	if !cmd.HasParent() {
		heading = "##"
	}
	fmt.Fprintf(w, "\n%s %s\n\n", heading, cmd.CommandPath())
	if cmd.HasParent() && !cmd.HasSubCommands() {
		fmt.Fprintf(w, "`%s %s`\n\n", cmd.Parent().CommandPath(), cmd.Use)
	}
	if cmd.Long == "" {
		fmt.Fprintf(w, "%s.\n\n", cmd.Short)
	}
	for paragraph := range strings.SplitSeq(cmd.Long, "\n\n") {
		if strings.HasPrefix(paragraph, "  ") {
			fmt.Fprintf(w, "```text\n%s\n```\n\n", unindent(paragraph))
		} else if paragraph != "" {
			fmt.Fprintf(w, "%s\n\n", paragraph)
		}
	}
	if cmd.HasAvailableLocalFlags() {
		w.WriteString("| Flag | Default | Meaning |\n|---|---|---|\n")
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { w.WriteString(row(f)) })
		w.WriteString("\n")
	}
	fmt.Fprintf(w, "```sh\n%s\n```\n", unindent(cmd.Example))
}

func unindent(text string) string { return strings.ReplaceAll("\n"+text, "\n  ", "\n")[1:] }

func row(f *pflag.Flag) string {
	value, usage := pflag.UnquoteUsage(f)
	spelling, fallback := strings.TrimSpace("--"+f.Name+" "+value), ""
	if f.Shorthand != "" {
		spelling = "-" + f.Shorthand + ", " + spelling
	}
	if !slices.Contains([]string{"", "false", "0", "0s", "[]"}, f.DefValue) {
		fallback = "`" + f.DefValue + "`"
	}
	cell := strings.NewReplacer("|", `\|`).Replace
	return fmt.Sprintf("| `%s` | %s | %s |\n", cell(spelling), fallback, cell(usage))
}

var flagWord = regexp.MustCompile(`^\[?(?:--([a-z][a-z-]*)|-([a-zA-Z])\b)`)

// checkLines finds each use of the program: in a pipe, on a line of its own, or in backquotes.
func checkLines(t *testing.T, root *cobra.Command, text string) {
	t.Helper()
	uses := regexp.MustCompile("(?m)(?:^ *|\\| |`)"+root.Name()+" ([^`|\n]*)").FindAllStringSubmatch(strings.ReplaceAll(text, "\\\n", " "), -1)
	require.NotEmpty(t, uses)
	for _, use := range uses {
		words := strings.Fields(use[1])
		cmd, _, _ := root.Find(words)
		known := cmd.LocalFlags()
		for _, word := range words {
			match := flagWord.FindStringSubmatch(word)
			if match == nil || match[1] == "help" || match[1] == "version" {
				continue
			}
			assert.True(t, cmd.Flag(match[1]) != nil || known.ShorthandLookup(match[2]) != nil, "%q has no flag %s", use[0], word)
		}
	}
}
