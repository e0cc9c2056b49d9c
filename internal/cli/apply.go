package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func applyCommand() *cobra.Command {
	var input inputOptions
	var o editOptions
	cmd := &cobra.Command{
		Use:   "apply -f FILE|DIR|- [--cluster NAME --name BUNDLE | --selector k=v --name SET] [--dry-run] [--wait]",
		Short: "Create or update bundles, sets and clusters from files",
		Long: `Create or update bundles from ManifestWork files, or make one bundle of plain
manifests. The input replaces the bundle: an object that it no longer has is pruned
from the cluster, which for a Namespace, a CRD or a PersistentVolumeClaim must be
confirmed. The hub checks every object before it stores any.

With --selector or --all-clusters, the manifests become a set, which keeps a bundle on each
cluster that it selects. A set that exists keeps its rollout settings, but for those that
flags give. BundleSet and Cluster files are taken too.`,
		Example: `  # ManifestWorks, whose namespace is their cluster
  hub apply -f shop.yaml --wait

  # Plain manifests as one bundle, applied server-side
  kustomize build overlays/edge1 | hub apply -f - --cluster edge1 --name shop

  # One app on many clusters, the canaries first
  hub apply -f manifests/ --selector env=prod --name shop --stage canary:ring=0 --soak 10m --wait

  # What a chart would change
  helm template shop ./chart --include-crds -n shop |
    hub apply -f - --cluster edge1 --name shop -n shop --create-namespace --dry-run`,
		Args: cobra.NoArgs,
		RunE: withClient(func(cmd *cobra.Command, c *client, _ []string) error {
			edits, err := c.planInput(cmd, &input, o.confirmation.prunes)
			if err != nil {
				return err
			}
			o.confirmation.stdinIsInput = input.readsStdin()
			return o.carryOut(cmd, c, edits)
		}),
	}
	input.register(cmd.Flags())
	input.rollout.register(cmd.Flags())
	o.register(cmd, "wait until every bundle is applied and healthy, and every set is rolled out")
	o.goal.register(cmd.Flags())
	o.confirmation.registerRemoval(cmd.Flags())
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	return cmd
}

// planInput has the hub check each object of the input.
func (c *client) planInput(cmd *cobra.Command, options *inputOptions, unconditional bool) ([]*edit, error) {
	input, err := options.read(cmd, c)
	var editors []editor
	for _, cluster := range input.Clusters {
		editors = append(editors, c.replaceCluster(cluster))
	}
	for _, set := range input.Sets {
		editors = append(editors, c.replaceSet(set, &options.rollout))
	}
	for _, b := range input.Bundles {
		editors = append(editors, c.replaceBundle(b, unconditional))
	}
	edits := make([]*edit, len(editors))
	for i := 0; err == nil && i < len(editors); i++ {
		edits[i], err = c.plan(cmd.Context(), editors[i])
	}
	if err == nil && len(edits) > len(input.Bundles) {
		err = c.surveyReach(cmd.Context(), edits)
	}
	if err == nil && len(options.skipped) > 0 && slices.ContainsFunc(edits, func(e *edit) bool { return len(e.planned.Prunes) > 0 }) {
		c.warn("this prunes objects, and these folders were not read: %s; -R reads all but links", strings.Join(options.skipped, ", "))
	}
	return edits, err
}
