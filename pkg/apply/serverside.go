package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

var (
	ownersPath = fieldpath.MakePathOrDie("metadata", "ownerReferences")
	hashPath   = fieldpath.MakePathOrDie("metadata", "annotations", hashAnnotation)
)

// planApply plans a server-side apply to an object that exists.
func (s situation) planApply(next step, c comparison) (step, error) {
	next.verb, next.body = serverSideApply, s.applyBody(c)
	inherited := s.handovers(c.owners)
	if len(inherited) == 0 {
		return next, nil
	}
	entries, err := c.owners.HandOver(inherited, s.strategy.manager, s.desired.GetAPIVersion())
	prepare := step{verb: mergePatch, body: metadataPatch(s.live, "managedFields", entries), prepares: true}
	if !s.strategy.force {
		prepare.trial = next.body
	}
	return prepare, err
}

// applyBody has, of the fields that are not the manifest's to set, just what our manager
// owns already. To send less would delete them, and to send more would claim them.
func (s situation) applyBody(c comparison) map[string]any {
	live, manager := s.live.Object, s.strategy.manager
	share := func(path fieldpath.Path) any {
		return runtime.DeepCopyJSONValue(c.owners.Share(manager, path, s.schema.Get(live, path)))
	}
	body := &unstructured.Unstructured{Object: c.ignored.leaveToCluster(s.schema, s.content, live, share)}
	takenFromUs := slices.DeleteFunc(slices.Clone(c.accepted), func(path fieldpath.Path) bool {
		owners := c.owners.Owners(path)
		return len(owners) == 0 || slices.ContainsFunc(owners, func(e managed.Entry) bool { return e.Is(manager, metav1.ManagedFieldsOperationApply) })
	})
	for _, path := range slices.Concat(takenFromUs, c.shared) {
		s.schema.Set(body.Object, path, share(path), live)
	}

	// Bundles that share a manager carry each other's references.
	owners := body.GetOwnerReferences()
	for _, other := range otherRecords(s.live, s.owner) {
		if c.owners.Applied(manager).Has(append(ownersPath.Copy(), fieldpath.PathElement{Key: fieldpath.KeyByFields("uid", string(other.UID))})) {
			owners = append(owners, other)
		}
	}
	if len(owners) > 0 {
		body.SetOwnerReferences(owners)
	}
	restsOnLive := !merge.Equal(body.Object, s.content)

	if s.owned {
		body.SetOwnerReferences(append(owners, s.owner))
	}
	if hash := s.hashToNote(c); hash != "" {
		annotate(body.Object, hashAnnotation, hash)
	}
	if restsOnLive {
		guard(body.Object, s.live)
	}
	return s.schema.WithoutVoidNulls(body.Object) // The server would refuse some, and see conflicts in others.
}

// hashToNote keeps OCM's digest while it is true, so that a takeover changes nothing, and
// leaves the annotation to another manager that has it.
func (s situation) hashToNote(c comparison) string {
	if s.ignore.Hash == "" || slices.ContainsFunc(c.owners.Owners(hashPath), func(e managed.Entry) bool { return e.Manager != s.strategy.manager }) {
		return ""
	}
	if noted := s.live.GetAnnotations()[hashAnnotation]; noted == s.ignore.stockHash {
		return noted
	}
	return s.ignore.Hash
}
