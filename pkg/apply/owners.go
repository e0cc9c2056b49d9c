package apply

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// keepOwnerInStep leaves the content alone, and adds or removes the record's reference if that is due.
func (s situation) keepOwnerInStep(remember *lastApplied) step {
	if s.live == nil || isOwnedBy(s.live, s.owner) == s.owned {
		return step{remember: remember}
	}
	owners := otherOwners(s.live, s.owner)
	if s.owned {
		owners = append(owners, s.owner)
	}
	return step{verb: mergePatch, body: metadataPatch(s.live, "ownerReferences", owners), remember: remember}
}

func isRecordReference(owner metav1.OwnerReference) bool {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() == recordKind.GroupKind()
}

func isOwnedBy(live *unstructured.Unstructured, owner metav1.OwnerReference) bool {
	return slices.ContainsFunc(live.GetOwnerReferences(), func(other metav1.OwnerReference) bool { return other.UID == owner.UID })
}

// otherOwners leaves out earlier records of the same name too: they are gone.
func otherOwners(live *unstructured.Unstructured, record metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(live.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return isRecordReference(owner) && owner.Name == record.Name
	})
}

func otherRecords(live *unstructured.Unstructured, record metav1.OwnerReference) []metav1.OwnerReference {
	return slices.DeleteFunc(otherOwners(live, record), func(owner metav1.OwnerReference) bool { return !isRecordReference(owner) })
}
