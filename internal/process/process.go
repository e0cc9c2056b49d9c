// Package process is what the hub and the agent share as programs: flags from the
// environment, logs, the version, signals and probes.
package process

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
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
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) }
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
	})
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", printable.Lines(err.Error()))
		os.Exit(1)
	}
}

const commandLineOnly = "spokewire.io/command-line-only"

// IgnoreEnvironment is for flags that must be typed, since a variable that is meant for another command would do harm.
func IgnoreEnvironment(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		cobra.CheckErr(flags.SetAnnotation(name, commandLineOnly, []string{"true"}))
		flags.Lookup(name).Usage += " (never from the environment)"
	}
}

// flagsFromEnvironment sets the flags that the command line left out.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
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
}

// Logger returns a logger on standard error, and sends client-go's logs to it.
func (f *LogFlags) Logger() (*slog.Logger, error) {
	var level slog.Level
	if err := level.UnmarshalText([]byte(f.level)); err != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", f.level)
	}
	options := &slog.HandlerOptions{Level: level}
	var logger *slog.Logger
	switch f.format {
	case "text":
		logger = slog.New(slog.NewTextHandler(os.Stderr, options))
	case "json":
		logger = slog.New(slog.NewJSONHandler(os.Stderr, options))
	default:
		return nil, fmt.Errorf("--log-format is %q; use text or json", f.format)
	}
	klog.SetSlogLogger(logger)
	return logger, nil
}
