package manifest

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// clusterFields are set by the cluster that an object was exported from, and hold only there.
var clusterFields = map[schema.GroupKind]struct{ name, remove string }{
	{Kind: "Service"}:               {"clusterIP", "spec.clusterIP and spec.clusterIPs"},
	{Kind: "PersistentVolumeClaim"}: {"volumeName", "spec.volumeName and the annotations pv.kubernetes.io/*"},
}

// warnOfExports names what the agent cannot drop from an export, since it is right for the cluster that it came from.
func (o Options) warnOfExports(documents []document) {
	for _, d := range documents {
		if d.GetUID() == "" {
			continue
		}
		owners := slices.DeleteFunc(d.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "AppliedManifestWork" })
		field := clusterFields[d.groupKind()]
		if value := d.text("spec", field.name); len(owners) > 0 {
			o.warnf("%s: %s belongs to %s %s, by a UID that another cluster does not know and deletes it for; leave it to its owner, or remove ownerReferences",
				d.of("metadata.ownerReferences"), d.title(), owners[0].Kind, owners[0].Name)
		} else if value != "" && value != "None" {
			o.warnf("%s: %s has the %s of the cluster that it was exported from; for another, remove %s", d.of("spec."+field.name), d.title(), field.name, field.remove)
		}
	}
}
