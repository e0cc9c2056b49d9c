package cli

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// keepOthersMetadata adds to want the labels and annotations that others have set, as with "kubectl label".
// kubectl's copy of its last file is left out, since it would no longer be true.
func keepOthersMetadata(want *metav1.ObjectMeta, live metav1.ObjectMeta) {
	want.Labels, want.Annotations = maps.Clone(want.Labels), maps.Clone(want.Annotations)
	for _, owner := range live.ManagedFields {
		var owned struct {
			Metadata struct {
				Labels      map[string]struct{} `json:"f:labels"`
				Annotations map[string]struct{} `json:"f:annotations"`
			} `json:"f:metadata"`
		}
		if owner.Manager == v1alpha1.CLIManager || owner.FieldsV1 == nil || json.Unmarshal(owner.FieldsV1.GetRawBytes(), &owned) != nil {
			continue
		}
		for key, value := range live.Labels {
			if _, theirs := owned.Metadata.Labels["f:"+key]; theirs && !metav1.HasLabel(*want, key) {
				metav1.SetMetaDataLabel(want, key, value)
			}
		}
		for key, value := range live.Annotations {
			if _, theirs := owned.Metadata.Annotations["f:"+key]; theirs && !metav1.HasAnnotation(*want, key) && key != corev1.LastAppliedConfigAnnotation {
				metav1.SetMetaDataAnnotation(want, key, value)
			}
		}
	}
}
