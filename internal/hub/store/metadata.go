package store

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/spokewire/spokewire/internal/eventlog"
)

const (
	// maxOwnerBytes has room for every label and annotation that their own limits allow, several times.
	maxOwnerBytes = 2 << 20
	maxOwners     = 256
)

// validateMetadata does not count kubectl's annotation towards Kubernetes' limit. It is a
// blob here, and would keep a client-side apply to bundles of 256 KiB.
func validateMetadata(o metav1.Object) field.ErrorList {
	path := field.NewPath("metadata")
	annotations := maps.Clone(o.GetAnnotations())
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	errs := slices.Concat(
		apivalidation.ValidateAnnotations(annotations, path.Child("annotations")),
		metavalidation.ValidateManagedFields(o.GetManagedFields(), path.Child("managedFields")),
	)
	if n := len(o.GetManagedFields()); n > maxOwners {
		errs = append(errs, field.TooMany(path.Child("managedFields"), n, maxOwners))
	}
	size := 0
	for _, owner := range o.GetManagedFields() {
		size += owner.Size()
	}
	if size > maxOwnerBytes {
		errs = append(errs, field.TooLong(path.Child("managedFields"), "", maxOwnerBytes))
	}
	return errs
}

// splitMetadata takes kubectl's annotation out of an object's metadata, as a blob.
func (k *hashKey) splitMetadata(o metav1.Object) (metadata, []eventlog.Blob) {
	split := metadata{Labels: o.GetLabels(), Annotations: maps.Clone(o.GetAnnotations()), Owners: o.GetManagedFields()}
	lastApplied := split.Annotations[corev1.LastAppliedConfigAnnotation]
	if lastApplied == "" {
		return split, nil
	}
	delete(split.Annotations, corev1.LastAppliedConfigAnnotation)
	blob := k.blob([]byte(lastApplied))
	split.LastApplied = blob.Hash
	return split, []eventlog.Blob{blob}
}

func (m metadata) sameValues(other metadata) bool {
	return maps.Equal(m.Labels, other.Labels) && maps.Equal(m.Annotations, other.Annotations) && m.LastApplied == other.LastApplied
}

// equal ignores when each owner last wrote, and so their order, or a repeated apply would be an event.
func (m metadata) equal(other metadata) bool {
	isNew := func(a metav1.ManagedFieldsEntry) bool {
		return !slices.ContainsFunc(other.Owners, func(b metav1.ManagedFieldsEntry) bool {
			b.Time = a.Time
			return reflect.DeepEqual(a, b)
		})
	}
	return m.sameValues(other) && len(m.Owners) == len(other.Owners) && !slices.ContainsFunc(m.Owners, isNew)
}

// abridged is for [Query.Brief].
func (o object) abridged(brief bool) object {
	if brief {
		o.Metadata.LastApplied, o.Metadata.Owners = "", nil
	}
	return o
}

func (v view) objectMeta(o object) (metav1.ObjectMeta, error) {
	m := metav1.ObjectMeta{
		Name: o.Name, UID: o.UID, ResourceVersion: o.resourceVersion(), CreationTimestamp: metav1.NewTime(o.Created),
		Labels: o.Metadata.Labels, Annotations: maps.Clone(o.Metadata.Annotations), ManagedFields: o.Metadata.Owners,
	}
	if o.Metadata.LastApplied == "" {
		return m, nil
	}
	lastApplied, err := v.blob(o.Metadata.LastApplied)
	metav1.SetMetaDataAnnotation(&m, corev1.LastAppliedConfigAnnotation, string(lastApplied))
	return m, err
}
