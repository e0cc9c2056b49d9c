package cli

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/specdiff"
)

// change is the unified diff of one part of a bundle.
type change struct {
	Title string `json:"title"`
	Diff  string `json:"diff"`
}

// diffStyle is the flags of the commands that show changes.
type diffStyle struct {
	colour      colour
	showSecrets bool
}

func (s *diffStyle) register(flags *pflag.FlagSet) {
	s.colour = auto
	flags.Var(&s.colour, "color", "`when` to colour a diff: always, never, or auto for a terminal without $NO_COLOR")
	process.Suggest(flags, "color", colours...)
	registerShowSecrets(flags, &s.showSecrets)
}

func (s *diffStyle) between(before metav1.Object, after *outcome, afterLabel string) ([]change, error) {
	var redactor *redact.Redactor
	if !s.showSecrets {
		redactor = redact.Numbered()
	}
	parts, err := specdiff.Bundles(workOf(before), workOf(after.object), redactor)
	hide := func(values v1alpha1.Values) v1alpha1.Values { return redactor.Values(values, after.secretValues.Has) }
	old, oldErr := settingsOf(before, hide)
	now, nowErr := settingsOf(after.object, hide)
	if err = errors.Join(err, oldErr, nowErr); !bytes.Equal(old, now) {
		parts = append(parts, specdiff.Change{Title: "settings", Before: old, After: now})
	}
	changes := make([]change, len(parts))
	for i := 0; err == nil && i < len(parts); i++ {
		parts[i].Title = printable.Line(parts[i].Title) // A newline in a name must not start a line of the diff.
		changes[i].Title = parts[i].Title
		changes[i].Diff, err = parts[i].Unified(sideLabel(before), afterLabel)
	}
	return changes, err
}

func (s *diffStyle) print(w io.Writer, changes []change) error {
	const headerLines, bold, reset = 2, "\x1b[1m", "\x1b[0m"
	byFirst := map[byte]string{'-': "\x1b[31m", '+': "\x1b[32m", '@': "\x1b[36m"}
	coloured := s.colour.isFor(w)
	var text strings.Builder
	for _, c := range changes {
		for i, line := range strings.Split(strings.TrimSuffix(c.Diff, "\n"), "\n") {
			line = printable.Line(line)
			switch {
			case coloured && i < headerLines:
				line = bold + line + reset
			case coloured && line != "" && byFirst[line[0]] != "":
				line = byFirst[line[0]] + line + reset
			}
			text.WriteString(line + "\n")
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// colour is the value of --color.
type colour string

const (
	auto   colour = "auto"
	always colour = "always"
	never  colour = "never"
)

var colours = []colour{auto, always, never}

func (c *colour) String() string { return string(*c) }
func (c *colour) Type() string   { return "when" }

func (c *colour) Set(value string) error {
	if *c = colour(value); !slices.Contains(colours, *c) {
		return errors.New("use auto, always or never")
	}
	return nil
}

func (c *colour) isFor(w io.Writer) bool {
	return *c == always || (*c == auto && process.IsTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb")
}
