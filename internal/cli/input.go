package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/spokewire/spokewire/internal/manifest"
)

// inputOptions are the flags that make bundles of files.
type inputOptions struct {
	paths            []string
	recursive, force bool
	cluster, name    string
}

func (o *inputOptions) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&o.paths, "filename", "f", nil, "`file` or folder of YAML or JSON, or - for standard input; may be repeated")
	flags.BoolVarP(&o.recursive, "recursive", "R", false, "read the folders within a folder too")
	flags.StringVar(&o.cluster, "cluster", "", "`name` of the cluster, where the input gives none")
	flags.StringVar(&o.name, "name", "", "name of the `bundle`, where the input gives none")
	flags.BoolVar(&o.force, "force-conflicts", false, "let plain manifests take fields that others have set, and so undo edits on the cluster")
}

func (o *inputOptions) read(cmd *cobra.Command) ([]manifest.Bundle, error) {
	var documents []manifest.Document
	for _, path := range o.paths {
		found, err := manifest.Read(path, o.recursive, cmd.InOrStdin())
		if err != nil {
			return nil, err
		}
		documents = append(documents, found...)
	}
	bundles, err := manifest.Bundles(documents, o.cluster, o.name)
	if err == nil && o.force {
		if err := bundles[0].Force(); err != nil {
			return nil, fmt.Errorf("--force-conflicts: %w", err)
		}
	}
	return bundles, err
}
