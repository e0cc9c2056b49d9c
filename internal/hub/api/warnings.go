package api

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/specdiff"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

// pruneWarnings stands in for the question that "hub apply" asks, which kubectl cannot.
func (s *server) pruneWarnings(ctx context.Context, before, after *workv1.ManifestWork) (warnings []string) {
	const named = 10
	pruned, err := specdiff.Prunes(before, after, func(version int32) (*workv1.ManifestWork, error) {
		return s.Store.GetVersion(ctx, before.Namespace, before.Name, version, false)
	})
	if err != nil {
		return []string{"cannot tell what this edit prunes: " + err.Error()}
	}
	pruned = slices.DeleteFunc(pruned, func(p specdiff.Pruned) bool { return !p.Precious })
	for _, p := range pruned[:min(len(pruned), named)] {
		warnings = append(warnings, fmt.Sprintf("this edit deletes %s from the cluster, with all that it holds", p))
	}
	if len(pruned) > named {
		warnings = append(warnings, fmt.Sprintf("this edit deletes %d more such objects", len(pruned)-named))
	}
	return warnings
}

func metadataWarnings(o object) (warnings []string) {
	// Files exported from OCM carry its finalizer, whose job the delete handshake does.
	if slices.ContainsFunc(o.GetFinalizers(), func(f string) bool { return f != workv1.ManifestWorkFinalizer }) {
		warnings = append(warnings, "metadata.finalizers: the hub does not keep finalizers")
	}
	if len(o.GetOwnerReferences()) > 0 {
		warnings = append(warnings, "metadata.ownerReferences: the hub does not keep owner references")
	}
	return warnings
}

// specWarnings names what is valid, and delivered, but does not do what its author may expect.
func specWarnings(work workv1.ManifestWorkSpec) (warnings []string) {
	if work.DeleteOption != nil {
		warnings = append(warnings, deleteWarnings(*work.DeleteOption)...)
	}
	if work.DeleteOption != nil && work.DeleteOption.TTLSecondsAfterFinished != nil && !slices.ContainsFunc(work.ManifestConfigs, bundle.CanComplete) {
		warnings = append(warnings, "spec.deleteOption.ttlSecondsAfterFinished: no condition rule sets Complete, so the bundle never finishes")
	}
	for _, config := range work.ManifestConfigs {
		warnings = append(warnings, ruleWarnings(config.ConditionRules)...)
		if strategy := config.UpdateStrategy; strategy != nil && strategy.ServerSideApply != nil {
			warnings = append(warnings, ignoreWarnings(*strategy)...)
		}
	}
	return warnings
}

func ruleWarnings(conditionRules []workv1.ConditionRule) (warnings []string) {
	for _, rule := range conditionRules {
		switch {
		case rule.Type == workv1.WellKnownConditionsType && rule.Condition != workv1.ManifestComplete:
			warnings = append(warnings, "conditionRules: WellKnownConditions knows only the condition Complete")
		case rule.Type == workv1.CelConditionExpressionsType && len(rule.CelExpressions) == 0:
			warnings = append(warnings, "conditionRules: a CEL rule without celExpressions is always True")
		}
	}
	return warnings
}

// ignoreWarnings refuses nothing: OCM has a condition for a malformed expression, which fails its manifests alone.
func ignoreWarnings(strategy workv1.UpdateStrategy) (warnings []string) {
	for _, ignored := range strategy.ServerSideApply.IgnoreFields {
		if strategy.Type != workv1.UpdateStrategyTypeServerSideApply {
			return []string{"ignoreFields: they count only under the strategy ServerSideApply"}
		}
		if _, err := rules.CompileSelector(ignored.JSONPaths, ignored.JSONPointers, ignored.JQPathExpressions); err != nil {
			warnings = append(warnings, "ignoreFields: the agent will not apply the manifests that they are for: "+err.Error())
		}
	}
	return warnings
}

func deleteWarnings(option workv1.DeleteOption) (warnings []string) {
	orphaning := ptr.Deref(option.SelectivelyOrphan, workv1.SelectivelyOrphan{}).OrphaningRules
	switch {
	case option.PropagationPolicy == workv1.DeletePropagationPolicyTypeForeground && len(orphaning) > 0:
		warnings = append(warnings, "orphaningRules: they count only under SelectivelyOrphan, so every object goes with the bundle")
	case option.PropagationPolicy != workv1.DeletePropagationPolicyTypeSelectivelyOrphan:
	case len(orphaning) == 0:
		warnings = append(warnings, "orphaningRules: there are none, so every object goes with the bundle")
	case slices.ContainsFunc(orphaning, func(rule workv1.OrphaningRule) bool { return strings.Contains(rule.Namespace+rule.Name, "*") }):
		warnings = append(warnings, "orphaningRules: * is no wildcard here; name each object that is to stay")
	}
	return warnings
}
