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
	ref kube.Ref
	// manifest is as its author wrote it.
	manifest     *unstructured.Unstructured
	strategy     strategy
	ignoreFields []workv1.IgnoreField
	// owned means that the object goes with the bundle.
	owned bool
	// unseen means that the caller's watch has never seen the object, and no request has been made for it.
	unseen bool
	// staysGone means that the object will not be created again once it is deleted.
	staysGone bool
	// authorized means that the executor, if there is one, has the rights for it.
	authorized bool
}

func (t *target) fail(err error) { t.Action, t.Err, t.Drift = Failed, err, nil }

func (t *target) resolved() bool { return t.Meta.Resource != "" }

func (t *target) id() objectID { return idOf(identify(t.ref)) }

func identify(ref kube.Ref) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Group: ref.Group, Resource: ref.Resource, Namespace: ref.Namespace, Name: ref.Name}
}

// resolve makes one target for each manifest, failed already if it cannot be placed.
func (p *pass) resolve(ctx context.Context) {
	for i, m := range p.spec.Work.Workload.Manifests {
		t := &target{Outcome: Outcome{Meta: workv1.ManifestResourceMeta{Ordinal: int32(i)}}}
		p.targets = append(p.targets, t)
		var err error
		if t.manifest, err = bundle.ParseManifest(m); err != nil {
			t.fail(manifestError{err})
			continue
		}
		gvk := t.manifest.GroupVersionKind()
		t.Meta.Group, t.Meta.Version, t.Meta.Kind = gvk.Group, gvk.Version, gvk.Kind
		t.Meta.Namespace, t.Meta.Name = t.manifest.GetNamespace(), t.manifest.GetName()
		p.place(ctx, t)
	}
}

// place finds a parsed target's resource, and with it the settings that match it.
func (p *pass) place(ctx context.Context, t *target) {
	t.Action, t.Err, t.Meta.Resource = "", nil, ""
	ref, err := p.client.Resolve(ctx, t.manifest.GroupVersionKind(), t.manifest.GetNamespace(), t.Meta.Name)
	if err != nil {
		t.fail(err)
		return
	}
	t.ref, t.Meta.Resource, t.Meta.Namespace = ref, ref.Resource, ref.Namespace
	if first := p.placed[t.id()]; first != nil && first != t {
		t.fail(manifestError{fmt.Errorf("manifests[%d] is the same object", first.Meta.Ordinal)})
		return
	}
	p.placed[t.id()] = t
	t.owned = !bundle.Protects(p.spec.Work, identify(ref))
	if t.strategy, t.ignoreFields, err = settleStrategy(*bundle.ConfigFor(p.spec.Work, identify(ref)).UpdateStrategy); err != nil {
		t.fail(err)
	}
}

// applyOrder is OCM's: what others need comes first. Other resources follow these.
var applyOrder = []string{
	"priorityclasses", "namespaces", "customresourcedefinitions", "storageclasses", "persistentvolumes", "podsecuritypolicies",
	"clusterroles", "clusterrolebindings", "roles", "rolebindings",
	"networkpolicies", "resourcequotas", "limitranges", "poddisruptionbudgets", "serviceaccounts",
	"secrets", "configmaps", "persistentvolumeclaims",
	"services",
	"daemonsets", "pods", "replicationcontrollers", "replicasets", "deployments", "horizontalpodautoscalers", "statefulsets", "jobs", "cronjobs",
	"apiservices", "mutatingwebhookconfigurations", "validatingwebhookconfigurations", "validatingadmissionpolicies", "validatingadmissionpolicybindings",
}

func rank(resource string) int {
	if i := slices.Index(applyOrder, resource); i >= 0 {
		return i
	}
	return len(applyOrder)
}

// inApplyOrder returns the targets that have not failed yet.
func inApplyOrder(targets []*target) []*target {
	ordered := slices.DeleteFunc(slices.Clone(targets), func(t *target) bool { return t.Action == Failed })
	slices.SortStableFunc(ordered, func(a, b *target) int { return cmp.Compare(rank(a.ref.Resource), rank(b.ref.Resource)) })
	return ordered
}

// splitRecorded separates the objects that the bundle still has from those to prune. An
// object is held back, with its Namespace and CRD, if a manifest that failed might be meant for it.
func splitRecorded(objects []recorded, targets []*target) (kept, dropped []recorded) {
	wanted, uids := map[objectID]bool{}, map[string]bool{}
	var missing []*target
	for _, t := range targets {
		if t.resolved() {
			wanted[t.id()] = true
		}
		if t.Live != nil {
			uids[string(t.Live.GetUID())] = t.Live.GetUID() != ""
		} else if t.Action == Failed {
			missing = append(missing, t)
		}
	}
	heldBack := slices.DeleteFunc(slices.Clone(objects), func(object recorded) bool {
		return wanted[idOf(object.ResourceIdentifier)] || !slices.ContainsFunc(missing, func(t *target) bool { return t.mightBe(object) })
	})
	for _, object := range objects {
		switch {
		case wanted[idOf(object.ResourceIdentifier)], slices.ContainsFunc(heldBack, func(held recorded) bool {
			return held == object || bundle.Contains(object.ResourceIdentifier, held.ResourceIdentifier)
		}):
			kept = append(kept, object)
		case uids[object.UID]: // The bundle still has it, through another API group.
		default:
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
