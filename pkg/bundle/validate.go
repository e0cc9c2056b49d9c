package bundle

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"
)

const (
	maxSpecBytes = 8 << 20
	// Each manifest has an entry in the status, which must fit one event too.
	maxManifests = 5000
	// JSON decoders give up at 10,000, and a manifest is stored inside other documents.
	maxDepth = 1000
	// The name of the record on the spoke adds 65 characters, and may have 253.
	maxNameLength = 188
	// Labels travel in one MQTT property, which ends at 65,535 bytes.
	maxLabelBytes = 32 << 10
)

var (
	tooDeep = fmt.Sprintf("is nested more than %d levels deep", maxDepth)

	specPath      = field.NewPath("spec")
	manifestsPath = specPath.Child("workload", "manifests")
	configsPath   = specPath.Child("manifestConfigs")
)

// Validate checks a version whose defaults are filled in. Field paths are those
// of a ManifestWork, and errors never quote a manifest's content.
func Validate(s Spec) field.ErrorList { return validate(s, false) }

// ValidateReceived is [Validate] for an agent. It lets a manifest that does not name
// an object pass beside others that do, and a condition rule of an unknown type, since
// those can fail alone.
func ValidateReceived(s Spec) field.ErrorList { return validate(s, true) }

func validate(s Spec, lenient bool) field.ErrorList {
	errs := validateHeader(s.Header)
	if s.IsDelete() {
		return errs
	}
	if tooLarge := validateSize(s.Work); tooLarge != nil {
		return append(errs, tooLarge)
	}
	errs = append(errs, validateManifests(s.Work.Workload.Manifests, lenient)...)
	errs = append(errs, validateDeleteOption(s.Work.DeleteOption)...)
	errs = append(errs, validateExecutor(s.Work.Executor)...)
	for i, config := range s.Work.ManifestConfigs {
		errs = append(errs, validateConfig(config, configsPath.Index(i), lenient)...)
	}
	return errs
}

func validateHeader(h Header) field.ErrorList {
	path := field.NewPath("metadata")
	var errs field.ErrorList
	switch name := h.NameOrID(); {
	case name == "":
		errs = append(errs, field.Required(path.Child("name"), "a bundle needs a name"))
	case len(name) > maxNameLength:
		errs = append(errs, field.TooLong(path.Child("name"), "", maxNameLength))
	default:
		errs = invalidEach(path.Child("name"), name, validation.IsDNS1123Subdomain(name))
	}

	size := 0
	for key, value := range h.Labels {
		size += len(key) + len(value) + len(`"":"",`)
	}
	if size > maxLabelBytes {
		return append(errs, field.TooLong(path.Child("labels"), "", maxLabelBytes))
	}
	return append(errs, metavalidation.ValidateLabels(h.Labels, path.Child("labels"))...)
}

func validateSize(work workv1.ManifestWorkSpec) *field.Error {
	if n := len(work.Workload.Manifests); n > maxManifests {
		return field.TooMany(manifestsPath, n, maxManifests)
	}
	encoded, err := json.Marshal(work)
	if err != nil {
		return invalid(specPath, err.Error())
	}
	if len(encoded) > maxSpecBytes {
		tooLong := field.TooLong(manifestsPath, "", maxSpecBytes)
		tooLong.Detail = fmt.Sprintf("the bundle has %d bytes as JSON and the size limit is %d (%d MiB); split it into several bundles",
			len(encoded), maxSpecBytes, maxSpecBytes>>20)
		return tooLong
	}
	return nil
}

func validateManifests(manifests []workv1.Manifest, lenient bool) field.ErrorList {
	if len(manifests) == 0 {
		return field.ErrorList{field.Required(manifestsPath, "a bundle needs at least one manifest; to remove everything, delete the bundle")}
	}
	var errs, tolerated field.ErrorList
	firstIndex := make(map[objectName]int, len(manifests))
	for i, m := range manifests {
		obj, faults := parseManifest(m, manifestsPath.Index(i))
		if len(faults) > 0 {
			if lenient && faults[0].Detail != tooDeep { // That could not even be stored.
				tolerated = append(tolerated, faults...)
			} else {
				errs = append(errs, faults...)
			}
			continue
		}
		if first, seen := firstIndex[nameOf(obj)]; seen {
			duplicate := field.Duplicate(manifestsPath.Index(i), describe(obj))
			duplicate.Detail = fmt.Sprintf("manifests[%d] is the same object", first)
			errs = append(errs, duplicate)
			continue
		}
		firstIndex[nameOf(obj)] = i
	}
	if len(firstIndex) == 0 {
		return append(errs, tolerated...)
	}
	return errs
}

func validateDeleteOption(option *workv1.DeleteOption) field.ErrorList {
	if option == nil {
		return nil
	}
	path := specPath.Child("deleteOption")
	errs := oneOf(path.Child("propagationPolicy"), option.PropagationPolicy, workv1.DeletePropagationPolicyTypeForeground,
		workv1.DeletePropagationPolicyTypeOrphan, workv1.DeletePropagationPolicyTypeSelectivelyOrphan)
	if option.SelectivelyOrphan != nil {
		for i, rule := range option.SelectivelyOrphan.OrphaningRules {
			errs = append(errs, validateIdentifier(workv1.ResourceIdentifier(rule), path.Child("selectivelyOrphans", "orphaningRules").Index(i))...)
		}
	}
	return errs
}

func validateExecutor(executor *workv1.ManifestWorkExecutor) field.ErrorList {
	if executor == nil {
		return nil
	}
	path := specPath.Child("executor", "subject")
	errs := oneOf(path.Child("type"), executor.Subject.Type, workv1.ExecutorSubjectTypeServiceAccount)
	account, path := executor.Subject.ServiceAccount, path.Child("serviceAccount")
	if account == nil {
		return append(errs, field.Required(path, ""))
	}
	errs = append(errs, invalidEach(path.Child("namespace"), account.Namespace, validation.IsDNS1123Subdomain(account.Namespace))...)
	return append(errs, invalidEach(path.Child("name"), account.Name, validation.IsDNS1123Subdomain(account.Name))...)
}

func validateConfig(config workv1.ManifestConfigOption, path *field.Path, lenient bool) field.ErrorList {
	errs := validateIdentifier(config.ResourceIdentifier, path.Child("resourceIdentifier"))
	if config.UpdateStrategy != nil {
		errs = append(errs, validateStrategy(*config.UpdateStrategy, path.Child("updateStrategy"))...)
	}
	if config.FeedbackScrapeType != "" {
		errs = append(errs, oneOf(path.Child("feedbackScrapeType"), config.FeedbackScrapeType, workv1.FeedbackPollType, workv1.FeedbackWatchType)...)
	}
	for i, rule := range config.FeedbackRules {
		errs = append(errs, validateFeedbackRule(rule, path.Child("feedbackRules").Index(i))...)
	}
	if lenient {
		return errs
	}
	for i, rule := range config.ConditionRules {
		errs = append(errs, oneOf(path.Child("conditionRules").Index(i).Child("type"), rule.Type,
			workv1.WellKnownConditionsType, workv1.CelConditionExpressionsType)...)
	}
	return errs
}

func validateIdentifier(id workv1.ResourceIdentifier, path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if id.Resource == "" {
		errs = append(errs, field.Required(path.Child("resource"), `the plural, such as "deployments"`))
	}
	if id.Name == "" {
		errs = append(errs, field.Required(path.Child("name"), ""))
	}
	return errs
}

func validateStrategy(strategy workv1.UpdateStrategy, path *field.Path) field.ErrorList {
	errs := oneOf(path.Child("type"), strategy.Type, workv1.UpdateStrategyTypeUpdate, workv1.UpdateStrategyTypeServerSideApply,
		workv1.UpdateStrategyTypeCreateOnly, workv1.UpdateStrategyTypeReadOnly)
	ssa, path := strategy.ServerSideApply, path.Child("serverSideApply")
	if ssa == nil {
		return errs
	}
	if !strings.HasPrefix(ssa.FieldManager, workv1.DefaultFieldManager) {
		errs = append(errs, field.Invalid(path.Child("fieldManager"), ssa.FieldManager, "must begin with "+workv1.DefaultFieldManager))
	}
	for i, ignored := range ssa.IgnoreFields {
		errs = append(errs, oneOf(path.Child("ignoreFields").Index(i).Child("condition"), ignored.Condition,
			workv1.IgnoreFieldsConditionOnSpokePresent, workv1.IgnoreFieldsConditionOnSpokeChange)...)
	}
	return errs
}

func validateFeedbackRule(rule workv1.FeedbackRule, path *field.Path) field.ErrorList {
	errs := oneOf(path.Child("type"), rule.Type, workv1.WellKnownStatusType, workv1.JSONPathsType)
	names := make(map[string]bool, len(rule.JsonPaths))
	for i, p := range rule.JsonPaths {
		namePath := path.Child("jsonPaths").Index(i).Child("name")
		if p.Name == "" {
			errs = append(errs, field.Required(namePath, ""))
		} else if names[p.Name] {
			errs = append(errs, field.Duplicate(namePath, p.Name))
		}
		names[p.Name] = true
	}
	return errs
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}

// invalid leaves the value out of the message: it may be part of a Secret.
func invalid(path *field.Path, detail string) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, detail)
}

func invalidEach(path *field.Path, value string, details []string) field.ErrorList {
	var errs field.ErrorList
	for _, detail := range details {
		errs = append(errs, field.Invalid(path, value, detail))
	}
	return errs
}
