package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/manifest"
	"github.com/spokewire/spokewire/internal/printable"
)

func applyCommand() *cobra.Command {
	var input inputOptions
	var o editOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|- [--cluster NAME --name BUNDLE] [--dry-run] [--wait]",
		Short: "Create or update bundles from files",
		Long: `Create or update bundles from ManifestWork files, or make one bundle of plain
manifests. The input replaces the bundle: an object that it no longer has is pruned
from the cluster, which for a Namespace, a CRD or a PersistentVolumeClaim must be
confirmed. The hub checks every bundle before it stores any.`,
		Example: `  # ManifestWorks, whose namespace is their cluster
  hub apply -f shop.yaml --wait

  # Plain manifests as one bundle, applied server-side
  kustomize build overlays/edge1 | hub apply -f - --cluster edge1 --name shop

  # What a chart would change
  helm template shop ./chart --include-crds -n shop |
    hub apply -f - --cluster edge1 --name shop -n shop --create-namespace --dry-run`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			edits, err := c.planInput(cmd, &input, o.confirmation.all)
			if err != nil {
				return err
			}
			o.confirmation.stdinIsInput = input.readsStdin()
			return o.carryOut(cmd, c, edits)
		}),
	}
	input.register(cmd.Flags())
	o.register(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	return cmd
}

// planInput has the hub check each bundle of the input.
func (c *client) planInput(cmd *cobra.Command, input *inputOptions, unconditional bool) ([]*edit, error) {
	bundles, err := input.read(cmd, c)
	edits := make([]*edit, len(bundles))
	for i := 0; err == nil && i < len(bundles); i++ {
		edits[i], err = c.plan(cmd.Context(), replacement{c, bundles[i], unconditional}, bundles[i].Namespace, bundles[i].Name)
	}
	if err == nil && len(input.skipped) > 0 && slices.ContainsFunc(edits, func(e *edit) bool { return len(e.planned.Prunes) > 0 }) {
		c.warn("this prunes objects, and these folders were not read: %s; -R reads all but links", strings.Join(input.skipped, ", "))
	}
	return edits, err
}

// replacement is the editor that takes a bundle from files.
type replacement struct {
	client *client
	bundle manifest.Bundle
	// unconditional is for an edit that may prune anything, and so has no need to know what it replaces.
	unconditional bool
}

func (r replacement) write(ctx context.Context, before *workv1.ManifestWork, dryRun bool) (*outcome, error) {
	if before.DeletionTimestamp != nil && divergence(before) == nil {
		return nil, fmt.Errorf("%s is being deleted; apply it again when its cluster has confirmed that", title(before))
	}
	work := *r.bundle.ManifestWork
	keepOthersMetadata(&work.ObjectMeta, before.ObjectMeta)
	request := r.client.bundles(http.MethodPut, work.Namespace).Name(work.Name)
	if before.Name == "" {
		request = r.client.bundles(http.MethodPost, work.Namespace)
	}
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	} else if !r.unconditional {
		from(request, before)
	}
	after, err := call[workv1.ManifestWork](ctx, request, &work)
	if err != nil {
		return nil, err
	}
	return outcomeOf(after, resultOf(before, after)), nil
}

// refusal gives each cause a line that starts with its file.
func (r replacement) refusal(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil || len(refusal.ErrStatus.Details.Causes) == 0 {
		return fmt.Errorf("%s: %w", r.bundle.Origin(), err)
	}
	var causes strings.Builder
	for _, cause := range refusal.ErrStatus.Details.Causes {
		causes.WriteString("\n  " + printable.Line(r.bundle.Locate(cause.Field, cause.Message)))
	}
	return fmt.Errorf("the hub refused %s:%s", title(r.bundle.ManifestWork), causes.String())
}
