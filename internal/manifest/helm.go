package manifest

import (
	"slices"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/kinds"
)

// This file does for a rendered chart what Helm's annotations ask of Helm.

const (
	hookAnnotation   = "helm.sh/hook"
	policyAnnotation = "helm.sh/resource-policy"
)

func (d document) annotation(key string) string {
	return strings.ToLower(strings.TrimSpace(d.text("metadata", "annotations", key)))
}

// isTest is true of a hook that runs for "helm test" alone. Helm 2 had test-success and test-failure.
func (d document) isTest() bool {
	return !slices.ContainsFunc(strings.Split(d.annotation(hookAnnotation), ","), func(event string) bool {
		return !strings.HasPrefix(strings.TrimSpace(event), "test")
	})
}

// withoutHooks leaves out what Helm runs at a step of a release. A bundle has no such steps, and would keep a hook there for good.
func (o Options) withoutHooks(documents []document) (kept []document) {
	var hooks, tests []document
	for _, d := range documents {
		switch {
		case d.isTest():
			tests = append(tests, d)
		case d.annotation(hookAnnotation) != "" && !o.IncludeHooks:
			hooks = append(hooks, d)
		default:
			kept = append(kept, d)
		}
	}
	if len(hooks) > 0 {
		o.warnf("Helm hooks are left out: %s; --include-hooks applies them as ordinary objects", titlesOf(hooks))
	}
	if len(tests) > 0 {
		o.warnf("Helm tests are left out: %s", titlesOf(tests))
	}
	return kept
}

// isKept reports whether an object outlives its bundle. One from no file is that of --create-namespace.
func (d document) isKept() bool { return d.node == nil || d.annotation(policyAnnotation) == "keep" }

// orphaning returns the option that spares the objects that are kept, or nil if none is.
func orphaning(documents []document, catalog kinds.Catalog) *workv1.DeleteOption {
	var rules []workv1.OrphaningRule
	for _, d := range documents {
		if !d.isKept() {
			continue
		}
		// A rule must have the namespace that the cluster finds, so an unknown kind gets one for each scope.
		info := catalog.Lookup(d.groupKind())
		rule := workv1.OrphaningRule{Group: d.groupKind().Group, Resource: info.Resource, Name: d.GetName()}
		if info.Scope != kinds.Namespaced || d.GetNamespace() == "" {
			rules = append(rules, rule)
		}
		if rule.Namespace = d.GetNamespace(); info.Scope != kinds.Cluster && rule.Namespace != "" {
			rules = append(rules, rule)
		}
	}
	if len(rules) == 0 {
		return nil
	}
	return &workv1.DeleteOption{
		PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan, SelectivelyOrphan: &workv1.SelectivelyOrphan{OrphaningRules: rules},
	}
}
