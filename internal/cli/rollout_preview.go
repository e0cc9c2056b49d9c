package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/manifest"
	"github.com/spokewire/spokewire/internal/redact"
)

type previewOptions struct {
	input       inputOptions
	showSecrets bool
	output      outputFormat
}

func rolloutPreviewCommand() *cobra.Command {
	o := previewOptions{output: asYAML}
	cmd := &cobra.Command{
		Use:   "preview [SET] --cluster NAME [-f FILE|DIR|-]",
		Short: "Show the bundle that a set makes for one cluster",
		Long: `Show the ManifestWork that a cluster gets from a set's template, with its placeholders filled
in. With -f, show what it would get after "hub apply" with the same flags. Nothing is stored.`,
		Example: `  hub rollout preview shop --cluster edge1
  hub rollout preview -f manifests/ --selector env=prod --name shop --cluster edge1`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: firstArgument(completeSets),
		RunE:              withClient(o.run),
	}
	o.input.register(cmd.Flags())
	cmd.Flag("cluster").Usage = "`name` of the cluster (required)"
	registerShowSecrets(cmd.Flags(), &o.showSecrets)
	o.output.register(cmd.Flags())
	cobra.CheckErr(cmd.MarkFlagRequired("cluster"))
	return cmd
}

func (o *previewOptions) run(cmd *cobra.Command, c *client, args []string) error {
	cluster, name := o.input.Cluster, strings.Join(args, "")
	o.input.Cluster = "" // It says nothing of the input.
	var work *workv1.ManifestWork
	_, err := c.getCluster(cmd.Context(), cluster)
	switch {
	case err != nil:
	case len(o.input.paths) > 0:
		work, err = o.ofFiles(cmd, c, name, cluster)
	case name == "" || o.input.makesSet():
		err = errors.New("name a set, or give -f with the flags of \"hub apply\"")
	default:
		if _, err = c.getSet(cmd.Context(), name); err == nil {
			work, err = call[workv1.ManifestWork](cmd.Context(), c.sets(http.MethodGet).Name(name).SubResource("preview").Param("cluster", cluster), nil)
		}
	}
	if err != nil {
		return err
	}
	text, err := json.Marshal(work)
	if err != nil {
		return err
	} else if !o.showSecrets {
		text = redact.Numbered().JSON(text)
	}
	return o.output.print(cmd.OutOrStdout(), json.RawMessage(text))
}

func (o *previewOptions) ofFiles(cmd *cobra.Command, c *client, name, cluster string) (*workv1.ManifestWork, error) {
	if o.input.makesSet() && o.input.Name == "" {
		o.input.Name = name
	}
	input, err := o.input.read(cmd, c)
	if err != nil {
		return nil, err
	}
	sets := slices.DeleteFunc(input.Sets, func(s manifest.Set) bool { return name != "" && s.Name != name })
	switch {
	case len(sets) == 0:
		return nil, fmt.Errorf("the input has no %s; give a BundleSet, or manifests with --selector and --name", strings.TrimSpace("set "+name))
	case len(sets) > 1:
		return nil, fmt.Errorf("the input has %d sets; name one, as in \"hub rollout preview %s\"", len(sets), sets[0].Name)
	case slices.ContainsFunc(input.Clusters, func(in manifest.Cluster) bool { return in.Name == cluster }):
		c.warn("this takes the labels and values of cluster %s from the hub, and not from the input", cluster)
	}
	r := c.replaceSet(sets[0], &o.input.rollout)
	var want *v1alpha1.BundleSet
	if _, err = r.read(cmd.Context()); err == nil {
		want, err = r.over(r.before)
	}
	if err != nil {
		return nil, err
	}
	work, err := call[workv1.ManifestWork](cmd.Context(), c.sets(http.MethodPost).Name(r.name).SubResource("preview").Param("cluster", cluster), want)
	if err != nil {
		return nil, r.refusal(err)
	}
	return work, nil
}
