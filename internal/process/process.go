// Package process is what the hub and the agent share as programs: flags from the
// environment, logs, the version, signals and probes.
package process

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/klog/v2"

	"github.com/spokewire/spokewire/internal/printable"
)

// version is set by the Makefile.
var version string

// Version returns the program's semantic version.
func Version() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "v0.0.0-dev"
}

// Main runs a command and exits. SIGINT and SIGTERM end the command's context; a
// second signal ends the process.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	root.Version = Version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Long += "\n\nA flag can also be set in the environment: --log-level is SPOKEWIRE_LOG_LEVEL."
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return FlagsFromEnvironment(cmd.Flags()) }
	root.SetErr(printable.Stream(os.Stderr))
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	for cmd := range Commands(root) {
		completeFlags(cmd)
		explainArguments(cmd)
	}
	if err := root.ExecuteContext(ctx); err != nil {
		exit := &ExitError{Code: 1, Err: err}
		if errors.As(err, &exit); exit.Err != nil {
			fmt.Fprintln(os.Stderr, "Error:", printable.Lines(strings.ReplaceAll(err.Error(), "\n\t", "\n  "))) // cobra indents its suggestions by a tab.
		}
		os.Exit(exit.Code)
	}
}

// ExitError ends the program with another code than 1. Without an Err, nothing is printed.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string { return fmt.Sprint(e.Err) }
func (e *ExitError) Unwrap() error { return e.Err }

// Commands yields a command, and then all below it.
func Commands(root *cobra.Command) iter.Seq[*cobra.Command] {
	commands := []*cobra.Command{root}
	for _, child := range root.Commands() {
		commands = slices.AppendSeq(commands, Commands(child))
	}
	return slices.Values(commands)
}

func explainArguments(cmd *cobra.Command) {
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			if err := check(cmd, args); err != nil {
				return fmt.Errorf("%s; see \"%s --help\"", credentials.ReplaceAllString(err.Error(), "://...@"), cmd.CommandPath())
			}
			return nil
		}
	}
}

// credentials finds those of a URL that was typed without its flag.
var credentials = regexp.MustCompile(`://\S*@`)

const commandLineOnly = "spokewire.io/command-line-only"

// IgnoreEnvironment is for flags that must be typed, since a variable that is meant for another command would do harm.
func IgnoreEnvironment(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		cobra.CheckErr(flags.SetAnnotation(name, commandLineOnly, []string{"true"}))
		flags.Lookup(name).Usage += " (never from the environment)"
	}
}

// FlagsFromEnvironment sets the flags that the command line left out. [Main] does that, but not for a completion.
func FlagsFromEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "SPOKEWIRE_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		value := os.Getenv(name)
		if value == "" || flag.Changed || flag.Name == "help" || flag.Name == "version" || flag.Annotations[commandLineOnly] != nil {
			return
		}
		if err := flags.Set(flag.Name, value); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
	})
	return errors.Join(errs...)
}

// LogFlags chooses how a server logs.
type LogFlags struct{ level, format string }

// Register adds the flags.
func (f *LogFlags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.level, "log-level", "info", "least `level` to log: debug, info, warn or error")
	flags.StringVar(&f.format, "log-format", "text", "log `format`: text or json")
	Suggest(flags, "log-level", "debug", "info", "warn", "error")
	Suggest(flags, "log-format", "text", "json")
}

// Logger returns a logger on standard error, and sends client-go's logs to it.
func (f *LogFlags) Logger() (*slog.Logger, error) {
	logger, err := f.OwnLogger()
	if err == nil {
		klog.SetSlogLogger(logger)
	}
	return logger, err
}

// OwnLogger leaves client-go's logger alone, which may not be set once it is in use.
func (f *LogFlags) OwnLogger() (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.level)); err != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", f.level)
	}
	options := &slog.HandlerOptions{Level: level}
	switch f.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(printable.Stream(os.Stderr), options)), nil
	default:
		return nil, fmt.Errorf("--log-format is %q; use text or json", f.format)
	}
}
