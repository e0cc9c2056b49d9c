package store

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const maxStages = 32

var (
	templatePath = field.NewPath("spec", "template")
	percentage   = regexp.MustCompile(`^(100|[1-9]?\d)%$`)
)

// setDraft is a valid BundleSet, taken apart for the log before the transaction begins.
type setDraft struct {
	metadata metadata
	policy   Policy
	template *template
	// spec has its defaults, and manifests as they are stored.
	spec workv1.ManifestWorkSpec
	// hash is the template's.
	hash  string
	blobs []eventlog.Blob
}

func (s *Store) newSetDraft(want *v1alpha1.BundleSet) (d setDraft, _ error) {
	given := want.Spec.Template
	d = setDraft{policy: Policy{want.Spec.ClusterSelector, want.Spec.Rollout, want.Spec.MaxRemoval}, spec: *given.Spec.DeepCopy()}
	bundle.Default(&d.spec)
	errs := slices.Concat(validateSetMetadata(want), d.policy.validate(), placeholder.ValidateValues(given.Defaults, templatePath.Child("defaults")))
	needs, templateErrs := validateTemplate(want.Name, given, d.spec)
	templateErrs = append(templateErrs, refuseMarks(given.Spec, given.Defaults)...)
	for _, err := range templateErrs {
		err.Field = templatePath.String() + "." + err.Field
	}
	if err := invalidObject(v1alpha1.SetKind, want.Name, append(errs, templateErrs...)); err != nil {
		return d, err
	}

	revision, manifests, err := s.key.splitSpec(d.spec)
	if err != nil {
		return d, err
	}
	d.template = &template{storedTemplate: storedTemplate{given.Metadata.Labels, given.Defaults, revision.Manifests, revision.Options}, needs: needs}
	blob, err := s.key.jsonBlob(d.template.storedTemplate)
	d.metadata, d.blobs = s.key.splitMetadata(want)
	d.hash, d.blobs = blob.Hash, slices.Concat(d.blobs, manifests, []eventlog.Blob{blob})
	return d, err
}

func validateSetMetadata(want *v1alpha1.BundleSet) field.ErrorList {
	path := field.NewPath("metadata")
	errs := append(metavalidation.ValidateLabels(want.Labels, path.Child("labels")), validateMetadata(want)...)
	details := validation.IsDNS1123Subdomain(want.Name)
	if len(details) == 0 { // The name is the value of a label too.
		details = validation.IsValidLabelValue(want.Name)
	}
	for _, detail := range details {
		errs = append(errs, field.Invalid(path.Child("name"), want.Name, detail))
	}
	return errs
}

// validateTemplate makes the manifests of spec canonical. Its paths are those of a ManifestWork.
func validateTemplate(name string, given v1alpha1.Template, spec workv1.ManifestWorkSpec) (*placeholder.Needs, field.ErrorList) {
	header := bundle.Header{Name: "set"}
	if header.Labels = given.Metadata.Labels; len(validation.IsValidLabelValue(name)) == 0 {
		header.Labels = labels.Merge(header.Labels, labels.Set{v1alpha1.SetLabel: name})
	}
	// A placeholder is no valid namespace, so that waits for the sample. All else is judged as it was written.
	errs := slices.DeleteFunc(bundle.Validate(bundle.Spec{Header: header, Work: spec}), func(err *field.Error) bool {
		value, _ := err.BadValue.(string)
		return strings.HasPrefix(err.Field, "spec.workload.") && placeholder.IsIn(value)
	})
	errs = append(errs, bundle.ValidateRules(given.Spec)...)
	if option := spec.DeleteOption; option != nil && option.TTLSecondsAfterFinished != nil {
		errs = append(errs, field.Forbidden(field.NewPath("spec", "deleteOption", "ttlSecondsAfterFinished"), "the set would create each deleted bundle again, and so repeat its Jobs"))
	}
	if len(errs) > 0 {
		return nil, errs
	}
	for i, m := range spec.Workload.Manifests {
		spec.Workload.Manifests[i].Raw, _ = canonicalJSON(m.Raw) // It has just been parsed.
	}
	needs, errs := placeholder.Scan(spec)
	if len(errs) > 0 || !needs.IsMarked() {
		return needs, errs
	}
	sample, err := needs.Sample(spec)
	if err != nil {
		return nil, field.ErrorList{field.InternalError(field.NewPath("spec"), err)}
	}
	return needs, bundle.Validate(bundle.Spec{Header: header, Work: sample})
}

func (p Policy) validate() field.ErrorList {
	spec := field.NewPath("spec")
	errs := append(validateSelector(p.Selector, spec.Child("clusterSelector")), validateAmount(p.MaxRemoval, spec.Child("maxRemoval"))...)
	if p.Selector == nil {
		errs = append(errs, field.Required(spec.Child("clusterSelector"), "write {} to select every cluster"))
	}
	if p.Rollout == nil {
		return errs
	}
	path := spec.Child("rollout")
	errs = append(errs, validateGates(p.Rollout.Gates, path)...)
	stages := p.Rollout.Stages
	if len(stages) > maxStages {
		return append(errs, field.TooMany(path.Child("stages"), len(stages), maxStages))
	}
	for i, stage := range stages {
		path, isLast := path.Child("stages").Index(i), i == len(stages)-1
		errs = slices.Concat(errs, validateGates(stage.Gates, path), validateSelector(stage.Selector, path.Child("selector")))
		for _, detail := range validation.IsDNS1123Label(stage.Name) {
			errs = append(errs, field.Invalid(path.Child("name"), stage.Name, detail))
		}
		switch takesAll := SelectorOf(stage.Selector).Empty(); {
		case slices.ContainsFunc(stages[:i], func(earlier v1alpha1.Stage) bool { return earlier.Name == stage.Name }):
			errs = append(errs, field.Duplicate(path.Child("name"), stage.Name))
		case takesAll && !isLast:
			errs = append(errs, field.Required(path.Child("selector"), "only the last stage may take all that are left"))
		case !takesAll && stage.Name == v1alpha1.RestStage:
			errs = append(errs, field.Invalid(path.Child("name"), stage.Name, "is for the stage of the clusters that no selector has"))
		}
	}
	return errs
}

func validateSelector(selector *metav1.LabelSelector, path *field.Path) field.ErrorList {
	return metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, path)
}

// SelectorOf takes nil for everything, and one that is not valid for nothing.
func SelectorOf(s *metav1.LabelSelector) labels.Selector {
	if s == nil {
		return labels.Everything()
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

func validateGates(g v1alpha1.Gates, path *field.Path) field.ErrorList {
	errs := append(validateAmount(g.MaxConcurrency, path.Child("maxConcurrency")), validateAmount(g.MaxFailures, path.Child("maxFailures"))...)
	if g.MaxConcurrency != nil && len(errs) == 0 && v1alpha1.Amount(*g.MaxConcurrency, 100, true) == 0 {
		errs = append(errs, field.Invalid(path.Child("maxConcurrency"), g.MaxConcurrency.String(), "would let no cluster start; leave it out for no limit"))
	}
	return slices.Concat(errs, validateDuration(g.Soak, path.Child("soak"), true), validateDuration(g.ProgressDeadline, path.Child("progressDeadline"), false))
}

func validateDuration(d *v1alpha1.Duration, path *field.Path, mayBeZero bool) field.ErrorList {
	if d == nil {
		return nil
	}
	switch value, valid := d.Parse(); {
	case !valid:
		return field.ErrorList{field.Invalid(path, fmt.Sprintf("%.32s", *d), "must be "+v1alpha1.DurationForm)}
	case value == 0 && !mayBeZero:
		return field.ErrorList{field.Invalid(path, string(*d), "must be above 0, such as 10m")}
	}
	return nil
}

func validateAmount(amount *intstr.IntOrString, path *field.Path) field.ErrorList {
	if amount == nil || (amount.Type == intstr.Int && amount.IntVal >= 0) || percentage.MatchString(amount.StrVal) {
		return nil
	}
	return field.ErrorList{field.Invalid(path, fmt.Sprintf("%.32s", amount.String()), `must be a number of clusters without quotes, or a whole percentage from "0%" to "100%"`)}
}
