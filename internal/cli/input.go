package cli

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/manifest"
	"github.com/spokewire/spokewire/internal/process"
)

// inputOptions are the flags that make bundles and sets of files.
type inputOptions struct {
	paths []string
	manifest.Options
	allClusters bool
	// rollout is registered by the commands that have a use for it.
	rollout rolloutFlags
	// skipped has the folders that were not read.
	skipped []string
}

func (o *inputOptions) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&o.paths, "filename", "f", nil, "`file` or folder of YAML or JSON, or - for standard input; may be repeated")
	flags.BoolVarP(&o.Recursive, "recursive", "R", false, "read the folders within a folder too")
	flags.StringVar(&o.Cluster, "cluster", "", "`name` of the cluster, where the input gives none")
	flags.StringVar(&o.Name, "name", "", "name of the `bundle` or the set, where the input gives none")
	flags.VarP(selectorFlag{&o.Selector}, "selector", "l", "make a set for the clusters whose labels match this `selector`, such as region=north,tier!=test")
	flags.BoolVar(&o.allClusters, "all-clusters", false, "make a set for every cluster")
	process.IgnoreEnvironment(flags, "selector", "all-clusters")
	flags.BoolVar(&o.IncludeHooks, "include-hooks", false, "apply Helm's hooks as ordinary objects; its tests are still left out")
	flags.StringVarP(&o.Plain.Namespace, "namespace", "n", "", "`namespace` for the plain manifests that need one and have none")
	flags.BoolVar(&o.Plain.CreateNamespace, "create-namespace", false, "add the Namespace of --namespace to the bundle, and leave it when the bundle goes")
	flags.Var((*strategy)(&o.Plain.Strategy), "strategy", "how to write plain manifests: ServerSideApply (the default), Update, CreateOnly or ReadOnly")
	flags.BoolVar(&o.Plain.Force, "force-conflicts", false, "let plain manifests take fields that others have set, and so undo edits on the cluster")
	process.Suggest(flags, "strategy", strategies...)
}

func (o *inputOptions) readsStdin() bool { return slices.Contains(o.paths, "-") }

func (o *inputOptions) makesSet() bool { return o.Selector != nil || o.allClusters }

func (o *inputOptions) read(cmd *cobra.Command, c *client) (input manifest.Input, err error) {
	switch {
	case o.allClusters && o.Selector != nil:
		return input, errors.New("give --selector or --all-clusters, not both")
	case o.makesSet() && o.Cluster != "":
		return input, errors.New("--cluster makes a bundle for one cluster, and --selector or --all-clusters a set for many; leave one out")
	case o.allClusters:
		o.Selector = &metav1.LabelSelector{}
	}
	stdin := cmd.InOrStdin()
	if o.readsStdin() {
		stdin = process.UntilDone(cmd.Context(), stdin)
	}
	o.Warn = func(message string) { c.warn("%s", message) }
	o.Skipped = func(folder string) { o.skipped = append(o.skipped, folder) }
	if input, err = manifest.Load(o.paths, stdin, o.Options); err == nil && len(input.Sets) == 0 && o.rollout.given() {
		err = errors.New("the flags of a rollout are for a set, and the input has none; give --selector and --name, or a BundleSet")
	}
	return input, err
}

// strategy is the value of --strategy. It is empty if not given.
type strategy workv1.UpdateStrategyType

var strategies = []workv1.UpdateStrategyType{
	workv1.UpdateStrategyTypeServerSideApply, workv1.UpdateStrategyTypeUpdate, workv1.UpdateStrategyTypeCreateOnly, workv1.UpdateStrategyTypeReadOnly,
}

func (s *strategy) String() string { return string(*s) }
func (s *strategy) Type() string   { return "strategy" }

// Set also takes a spelling such as create-only.
func (s *strategy) Set(value string) error {
	for _, known := range strategies {
		if strings.EqualFold(strings.ReplaceAll(value, "-", ""), string(known)) {
			*s = strategy(known)
			return nil
		}
	}
	return errors.New("use ServerSideApply, Update, CreateOnly or ReadOnly")
}
