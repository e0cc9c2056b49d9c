package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
)

const kubectlManager = "kubectl-client-side-apply"

var metadataPath = fieldpath.MakePathOrDie("metadata")

// handovers returns the fields that a server-side apply inherits, by their owners: the
// agent's own updates, the bundle's previous manager and, when it adopts the object,
// kubectl apply. A folded entry is never among them.
//
// The next apply removes what it inherits and the manifest lacks. So a predecessor hands
// over everything only if the manifest takes the place of what that applied. Otherwise
// the manifest may be just a patch, and gets only its own fields.
func (s situation) handovers(owners managed.Entries) (inherited managed.Entries) {
	last := s.lastOfLive()
	wasUpdated := last.Manifest != nil && !last.Strategy.isServerSide()
	// A later kubectl apply is drift, even if it has taken every field.
	adopting := owners.Applied(s.strategy.manager).Empty() && (wasUpdated || s.last.Manifest == nil)
	others := len(otherRecords(s.live, s.owner))
	renamed := last.Strategy.isServerSide() && last.Strategy.manager != s.strategy.manager &&
		!slices.ContainsFunc(s.peers, func(peer claim) bool { return peer.Strategy.appliesAs(last.Strategy.manager) })

	for _, e := range owners {
		isAgents := e.Is(workv1.DefaultFieldManager, metav1.ManagedFieldsOperationUpdate) && others <= len(s.peers)
		isRenamed := renamed && e.Is(last.Strategy.manager, metav1.ManagedFieldsOperationApply)
		if !isAgents && !isRenamed && (!adopting || !e.Is(kubectlManager, metav1.ManagedFieldsOperationUpdate)) {
			continue
		}
		if e.Fields.RecursiveDifference(fieldpath.NewSet(ownersPath)).Empty() {
			continue
		}
		inManifest := fieldpath.NewSet()
		e.Fields.Iterate(func(path fieldpath.Path) {
			if s.schema.Get(s.desired.Object, path) != nil {
				inManifest.Insert(path.Copy())
			}
		})
		body := e.Fields.Leaves().RecursiveDifference(fieldpath.NewSet(metadataPath))
		succeeds := adopting && s.owned && others+len(s.peers) == 0 && (body.Empty() || !body.Intersection(inManifest).Empty())
		if !succeeds && !isRenamed && (!isAgents || !wasUpdated) {
			e.Fields = inManifest
		}
		if !e.Fields.Empty() {
			inherited = append(inherited, e)
		}
	}
	return inherited
}
