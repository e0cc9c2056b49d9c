package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/manifest"
)

type applyOptions struct {
	input inputOptions
	wait  waitOptions
	goal  goal
}

func applyCommand() *cobra.Command {
	o := applyOptions{goal: healthy}
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|- [--cluster NAME --name BUNDLE] [--wait]",
		Short: "Create or update bundles from files",
		Long: `Create or update bundles from ManifestWork files, or make one bundle of plain
manifests. The input replaces the bundle: an object that it no longer has is removed
from the cluster. If any bundle is refused, none is stored.`,
		Example: `  # ManifestWorks, whose namespace is their cluster
  hub apply -f shop.yaml --wait

  # Plain manifests as one bundle, applied server-side
  kustomize build overlays/edge1 | hub apply -f - --cluster edge1 --name shop`,
		Args: cobra.NoArgs,
		RunE: withClient(o.run),
	}
	flags := cmd.Flags()
	o.input.register(flags)
	o.wait.register(flags, "wait until every bundle is applied and healthy")
	flags.Var(&o.goal, "wait-for", "the `state` that ends --wait: healthy, or available once the objects exist")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	return cmd
}

func (o *applyOptions) run(cmd *cobra.Command, c *client, _ []string) error {
	ctx := cmd.Context()
	bundles, err := o.input.read(cmd)
	if err != nil {
		return err
	}
	if len(bundles) > 1 {
		for _, b := range bundles {
			if _, _, err := c.put(ctx, b, true); err != nil {
				return err
			}
		}
	}

	var stored []*workv1.ManifestWork
	for _, b := range bundles {
		work, change, err := c.put(ctx, b, false)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s %s (version %d)\n", title(work), change, work.Generation)
		if divergence(work) != nil && !o.wait.enabled {
			fmt.Fprintf(c.progress, "Warning: %s is not sent: %s\n", title(work), obstacle(work, healthy))
		}
		stored = append(stored, work)
	}
	o.wait.enabled = o.wait.enabled || cmd.Flags().Changed("wait-for")
	return o.wait.forEach(cmd, c, stored, o.goal)
}

// put creates or replaces a bundle, and says which it did.
func (c *client) put(ctx context.Context, b manifest.Bundle, dryRun bool) (stored *workv1.ManifestWork, change string, err error) {
	send := func(request *rest.Request) (*workv1.ManifestWork, error) {
		if dryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return call[workv1.ManifestWork](ctx, request, b.ManifestWork)
	}
	before, err := call[workv1.ManifestWork](ctx, c.bundles(http.MethodGet, b.Namespace).Name(b.Name), nil)
	switch {
	case apierrors.IsNotFound(err):
		change = "created"
		stored, err = send(c.bundles(http.MethodPost, b.Namespace))
	case err == nil && before.DeletionTimestamp != nil && divergence(before) == nil:
		err = fmt.Errorf("%s is being deleted; apply it again when its cluster has confirmed that", title(before))
	case err == nil:
		change = "updated"
		stored, err = send(c.bundles(http.MethodPut, b.Namespace).Name(b.Name))
		if err == nil && stored.Generation == before.Generation && maps.Equal(stored.Labels, before.Labels) && maps.Equal(stored.Annotations, before.Annotations) {
			change = "unchanged"
		}
	}
	if err != nil {
		return nil, "", locate(b, err)
	}
	return stored, change, nil
}

var manifestField = regexp.MustCompile(`^spec\.workload\.manifests\[(\d+)\]`)

// locate gives each cause of a refusal a line that starts with its file.
func locate(b manifest.Bundle, err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil {
		return fmt.Errorf("%s: %w", b.Origin, err)
	}
	var causes strings.Builder
	for _, cause := range refusal.ErrStatus.Details.Causes {
		origin := b.Origin
		if match := manifestField.FindStringSubmatch(cause.Field); match != nil {
			if i, err := strconv.Atoi(match[1]); err == nil && i < len(b.ManifestOrigins) {
				origin = b.ManifestOrigins[i]
			}
		}
		fmt.Fprintf(&causes, "\n  %s: %s: %s", origin, cause.Field, cause.Message)
	}
	return fmt.Errorf("the hub refused %s:%s", title(b.ManifestWork), causes.String())
}

func title(work *workv1.ManifestWork) string { return "bundle " + work.Namespace + "/" + work.Name }
