package api

import (
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/lru"
	workv1 "open-cluster-management.io/api/work/v1"
)

// So many shapes are remembered, if their owner's entry is no larger.
const maxShapes, maxShapeBytes = 256, 8 << 10

// shape is all that decides who owns what in a new bundle. A pipeline makes many of one
// shape, and the field manager would be a seventh of what each costs.
type shape struct {
	Manager                   string
	LabelKeys, AnnotationKeys []string
	Options                   workv1.ManifestWorkSpec
}

// firstOwners is [resource.ownersAfter] for a new object.
func firstOwners(byShape *lru.Cache, r resource, want object, manager string) []metav1.ManagedFieldsEntry {
	work, isBundle := want.(*workv1.ManifestWork)
	if !isBundle || len(work.ManagedFields) > 0 {
		return r.ownersAfter(nil, want, manager)
	}
	s := shape{manager, slices.Sorted(maps.Keys(work.Labels)), slices.Sorted(maps.Keys(work.Annotations)), work.Spec}
	s.Options.Workload.Manifests = nil
	encoded, _ := json.Marshal(s) // It has just been decoded.
	key := sha256.Sum256(encoded)
	if known, isKnown := byShape.Get(key); isKnown {
		owner := known.(*metav1.ManagedFieldsEntry).DeepCopy()
		owner.Time = new(metav1.Now().Rfc3339Copy())
		return []metav1.ManagedFieldsEntry{*owner}
	}
	owners := r.ownersAfter(nil, want, manager)
	if len(owners) == 1 && owners[0].Size() <= maxShapeBytes {
		byShape.Add(key, owners[0].DeepCopy())
	}
	return owners
}
