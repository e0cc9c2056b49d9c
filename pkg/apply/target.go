package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// target is a manifest on its way through a pass.
type target struct {
	Outcome
	ref      kube.Ref
	manifest *unstructured.Unstructured
	strategy workv1.UpdateStrategy
	// owned means that the object goes with the bundle.
	owned bool
}

func (t *target) fail(err error) { t.Action, t.Err = Failed, err }

func (t *target) resolved() bool { return t.Meta.Resource != "" }

func identify(ref kube.Ref) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Group: ref.Group, Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name}
}

// resolve returns one target for each manifest, failed already if it cannot be placed.
func (e *Engine) resolve(ctx context.Context, work workv1.ManifestWorkSpec) []*target {
	var targets []*target
	firstOrdinal := map[workv1.ResourceIdentifier]int32{}
	for _, m := range work.Workload.Manifests {
		t := &target{Outcome: Outcome{Meta: workv1.ManifestResourceMeta{Ordinal: int32(len(targets))}}} //nolint:gosec // Bundles are far smaller.
		targets = append(targets, t)
		if err := e.place(ctx, t, m); err != nil {
			t.fail(err)
			continue
		}
		id := identify(t.ref)
		if first, seen := firstOrdinal[id]; seen {
			t.fail(fmt.Errorf("manifests[%d] is the same object: this kind has no namespace", first))
			continue
		}
		firstOrdinal[id] = t.Meta.Ordinal
		t.strategy, t.owned = *bundle.ConfigFor(work, id).UpdateStrategy, !bundle.Protects(work, id)
	}
	return targets
}

func (e *Engine) place(ctx context.Context, t *target, m workv1.Manifest) (err error) {
	if t.manifest, err = bundle.ParseManifest(m); err != nil {
		return err
	}
	gvk := t.manifest.GroupVersionKind()
	t.Meta.Group, t.Meta.Version, t.Meta.Kind = gvk.Group, gvk.Version, gvk.Kind
	t.Meta.Namespace, t.Meta.Name = t.manifest.GetNamespace(), t.manifest.GetName()
	if t.ref, err = e.client.Resolve(ctx, gvk, t.Meta.Namespace, t.Meta.Name); err != nil {
		return err
	}
	t.Meta.Resource, t.Meta.Namespace = t.ref.Resource, t.ref.Namespace
	t.manifest.SetNamespace(t.ref.Namespace)
	return nil
}

// kindOrder is OCM's: what others need comes first. Other kinds follow these.
var kindOrder = []string{
	"PriorityClass", "Namespace", "CustomResourceDefinition", "StorageClass", "PersistentVolume", "PodSecurityPolicy",
	"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding",
	"NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget", "ServiceAccount",
	"Secret", "ConfigMap", "PersistentVolumeClaim",
	"Service",
	"DaemonSet", "Pod", "ReplicationController", "ReplicaSet", "Deployment", "HorizontalPodAutoscaler", "StatefulSet", "Job", "CronJob",
	"APIService", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
}

// inApplyOrder returns the targets that have not failed yet.
func inApplyOrder(targets []*target) []*target {
	rank := func(t *target) int {
		if i := slices.Index(kindOrder, t.Meta.Kind); i >= 0 {
			return i
		}
		return len(kindOrder)
	}
	ordered := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return t.Action == Failed })
	slices.SortStableFunc(ordered, func(a, b *target) int { return cmp.Compare(rank(a), rank(b)) })
	return ordered
}

// intended returns the entries that a record needs before the targets are written.
func intended(targets []*target, r *record) []recorded {
	listed := map[workv1.ResourceIdentifier]bool{}
	for _, object := range r.objects() {
		listed[object.ResourceIdentifier] = true
	}
	var missing []recorded
	for _, t := range targets {
		if t.Action != Failed && !listed[identify(t.ref)] {
			missing = append(missing, recorded{ResourceIdentifier: identify(t.ref), Version: t.ref.Version})
		}
	}
	return missing
}

// splitRecorded separates the objects that the bundle still has, brought up to date,
// from those to prune. An object is held back, with its Namespace, if a manifest that
// failed might be meant for it.
func splitRecorded(objects []recorded, targets []*target) (kept, dropped []recorded) {
	byID := map[workv1.ResourceIdentifier]*target{}
	var missing []*target
	for _, t := range targets {
		if t.Action == Failed && t.Live == nil {
			missing = append(missing, t)
		}
		if t.resolved() && byID[identify(t.ref)] == nil {
			byID[identify(t.ref)] = t
		}
	}
	heldBack := slices.DeleteFunc(slices.Clone(objects), func(object recorded) bool {
		return byID[object.ResourceIdentifier] != nil || !slices.ContainsFunc(missing, func(t *target) bool { return t.mightBe(object) })
	})
	for _, object := range objects {
		t := byID[object.ResourceIdentifier]
		if t != nil && t.Live != nil {
			object.Version, object.UID = t.ref.Version, string(t.Live.GetUID())
		}
		if t != nil || slices.ContainsFunc(heldBack, func(held recorded) bool {
			return held == object || bundle.Contains(object.ResourceIdentifier, held.ResourceIdentifier)
		}) {
			kept = append(kept, object)
		} else {
			dropped = append(dropped, object)
		}
	}
	return kept, dropped
}

// mightBe allows for a typo: in the namespace if the target resolved, and else in its group or kind.
func (t *target) mightBe(object recorded) bool {
	if t.resolved() {
		return t.ref.Name == object.Name && t.ref.Group == object.Group && t.ref.Resource == object.Resource
	}
	return t.manifest == nil ||
		(t.Meta.Name == object.Name && (object.Namespace == "" || object.Namespace == cmp.Or(t.Meta.Namespace, metav1.NamespaceDefault)))
}
