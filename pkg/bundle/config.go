package bundle

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
)

// Default fills in what OCM's CRD would. Nothing does that for a spec in an event.
func Default(work *workv1.ManifestWorkSpec) {
	if option := work.DeleteOption; option != nil {
		option.PropagationPolicy = cmp.Or(option.PropagationPolicy, workv1.DeletePropagationPolicyTypeForeground)
	}
	for _, config := range work.ManifestConfigs {
		strategy := config.UpdateStrategy
		if strategy == nil {
			continue
		}
		strategy.Type = cmp.Or(strategy.Type, workv1.UpdateStrategyTypeUpdate)
		if ssa := strategy.ServerSideApply; ssa != nil {
			ssa.FieldManager = cmp.Or(ssa.FieldManager, workv1.DefaultFieldManager)
			for i := range ssa.IgnoreFields {
				ssa.IgnoreFields[i].Condition = cmp.Or(ssa.IgnoreFields[i].Condition, workv1.IgnoreFieldsConditionOnSpokePresent)
			}
		}
	}
}

// ConfigFor settles the configuration of one object. Each setting comes whole
// from the first matching entry that sets it. UpdateStrategy is never nil.
func ConfigFor(work workv1.ManifestWorkSpec, id workv1.ResourceIdentifier) workv1.ManifestConfigOption {
	settled := workv1.ManifestConfigOption{ResourceIdentifier: id}
	for _, config := range work.ManifestConfigs {
		pattern := withDefaultNamespace(config.ResourceIdentifier, id)
		if pattern.Group != id.Group || pattern.Resource != id.Resource ||
			!matchWildcards(pattern.Namespace, id.Namespace) || !matchWildcards(pattern.Name, id.Name) {
			continue
		}
		settled.UpdateStrategy = cmp.Or(settled.UpdateStrategy, config.UpdateStrategy)
		settled.FeedbackScrapeType = cmp.Or(settled.FeedbackScrapeType, config.FeedbackScrapeType)
		if len(settled.FeedbackRules) == 0 {
			settled.FeedbackRules = config.FeedbackRules
		}
		if len(settled.ConditionRules) == 0 {
			settled.ConditionRules = config.ConditionRules
		}
	}
	settled.UpdateStrategy = cmp.Or(settled.UpdateStrategy, &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeUpdate})
	return settled
}

// withDefaultNamespace readies a rule for comparing with an object. As in a manifest, "default" may be left out.
func withDefaultNamespace(rule, object workv1.ResourceIdentifier) workv1.ResourceIdentifier {
	if object.Namespace == metav1.NamespaceDefault {
		rule.Namespace = cmp.Or(rule.Namespace, object.Namespace)
	}
	return rule
}

// matchWildcards matches all of value. Only "*" is special, unlike in path.Match.
func matchWildcards(pattern, value string) bool {
	parts := strings.Split(pattern, "*")
	rest, ok := strings.CutPrefix(value, parts[0])
	if !ok || len(parts) == 1 {
		return pattern == value
	}
	for _, part := range parts[1 : len(parts)-1] {
		if _, rest, ok = strings.Cut(rest, part); !ok {
			return false
		}
	}
	return strings.HasSuffix(rest, parts[len(parts)-1])
}
