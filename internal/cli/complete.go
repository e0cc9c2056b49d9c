package cli

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
)

const (
	// completionTimeout is how long a Tab may hold up the shell.
	completionTimeout = 2 * time.Second
	// namesOnly spares a hub that knows it the manifests.
	namesOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

var (
	completeClusters = completeNames(func(_ *cobra.Command, c *client) *rest.Request { return c.clusters(http.MethodGet) })
	completeSets     = completeNames(func(_ *cobra.Command, c *client) *rest.Request { return c.sets(http.MethodGet) })
	completeBundles  = completeNames(func(cmd *cobra.Command, c *client) *rest.Request {
		if cmd.Flags().Changed("selector") && cmd.Flag("all-clusters") != nil || cmd.Flags().Changed("all-clusters") {
			return c.sets(http.MethodGet) // --name is then a set's.
		}
		return c.bundles(http.MethodGet, cmd.Flag("cluster").Value.String())
	})
)

// completeNameFlags covers each command that has these flags, which mean the same in all.
func completeNameFlags(root *cobra.Command) {
	for cmd := range process.Commands(root) {
		for name, complete := range map[string]cobra.CompletionFunc{"cluster": completeClusters, "name": completeBundles, "bundle": completeBundles, "set": completeSets} {
			if cmd.Flag("cluster") != nil && cmd.Flag(name) != nil {
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete))
			}
		}
	}
}

// firstArgument completes a command's only argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

var completeUsers = completeFrom(func(ctx context.Context, _ *cobra.Command, c *client) (names []string, _ error) {
	users, err := call[v1alpha1.Users](ctx, c.own(http.MethodGet, "users").MaxRetries(0), nil)
	for i := 0; err == nil && i < len(users.Items); i++ {
		if u := users.Items[i]; u.Revoked.IsZero() {
			names = append(names, u.Name)
		}
	}
	return names, err
})

func completeNames(list func(*cobra.Command, *client) *rest.Request) cobra.CompletionFunc {
	return completeFrom(func(ctx context.Context, cmd *cobra.Command, c *client) (names []string, _ error) {
		found, err := metadataOf(ctx, list(cmd, c).MaxRetries(0))
		for _, item := range found {
			// A shell may expand what it is offered, and a diverged bundle has its name from a cluster.
			if len(validation.IsDNS1123Subdomain(item.Name)) == 0 {
				names = append(names, item.Name)
			}
		}
		return names, err
	})
}

// completeFrom offers nothing, and says nothing, if the hub does not answer.
func completeFrom(ask func(context.Context, *cobra.Command, *client) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		cmd.SetErr(io.Discard)
		_ = process.FlagsFromEnvironment(cmd.Flags()) // A bad variable is for the command itself to report.
		c, err := connect(cmd)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, err := ask(ctx, cmd, c)
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) })
		slices.Sort(names)
		return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
	}
}
