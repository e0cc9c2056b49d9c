package bundle

import (
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

// ValidateRules finds rules that can never take effect, in a spec as it was written,
// before [Default]. A hub refuses them; an agent applies such a bundle as OCM would.
func ValidateRules(work workv1.ManifestWorkSpec) field.ErrorList {
	errs := append(validateOrphaning(work.DeleteOption), validateConditionRules(work.ManifestConfigs)...)
	if option := work.DeleteOption; option != nil && option.TTLSecondsAfterFinished != nil {
		errs = append(errs, apivalidation.ValidateNonnegativeField(*option.TTLSecondsAfterFinished, specPath.Child("deleteOption", "ttlSecondsAfterFinished"))...)
	}
	for i, config := range work.ManifestConfigs {
		path := configsPath.Index(i)
		errs = append(errs, validatePlural(config.ResourceIdentifier.Resource, path.Child("resourceIdentifier"))...)
		for j, rule := range config.FeedbackRules {
			for k, p := range rule.JsonPaths {
				if _, err := rules.CompilePath(p.Path); err != nil {
					errs = append(errs, field.Invalid(path.Child("feedbackRules").Index(j).Child("jsonPaths").Index(k).Child("path"), p.Path, err.Error()))
				}
			}
		}
	}
	return errs
}

func validateOrphaning(option *workv1.DeleteOption) (errs field.ErrorList) {
	if option == nil || option.SelectivelyOrphan == nil {
		return nil
	}
	path, orphaning := specPath.Child("deleteOption"), option.SelectivelyOrphan.OrphaningRules
	if option.PropagationPolicy == "" && len(orphaning) > 0 {
		errs = append(errs, field.Required(path.Child("propagationPolicy"), "orphaningRules count only under SelectivelyOrphan"))
	}
	for i, rule := range orphaning {
		errs = append(errs, validatePlural(rule.Resource, path.Child("selectivelyOrphans", "orphaningRules").Index(i))...)
	}
	return errs
}

func validatePlural(resource string, path *field.Path) field.ErrorList {
	if resource == strings.ToLower(resource) {
		return nil
	}
	return field.ErrorList{field.Invalid(path.Child("resource"), resource, `must be the plural in lower case, such as "deployments", not the kind`)}
}
