package redact

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/cloudevents/sdk-go/v2/event"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/quickjson"
)

// Event returns a redacted copy of an event of any type. It need not be valid.
func (r *Redactor) Event(e event.Event) event.Event {
	if r == nil {
		return e
	}
	data := r.JSON(e.Data())
	data, isStatus := r.statusPayload(data)
	if e.DataEncoded = data; e.Context == nil {
		return e
	}
	e.Context = e.Context.Clone()
	if hash, hashed := e.Extensions()["statushash"].(string); hashed && isStatus { // It has no key, and so would confirm a guess.
		e.SetExtension("statushash", r.token([]byte(hash)))
	}
	if metadata, has := e.Extensions()["metadata"].(string); has {
		e.SetExtension("metadata", r.metadata(metadata))
	}
	return e
}

// metadata redacts copies of the bundle in its annotations, such as kubectl's, which a stock source passes on.
func (r *Redactor) metadata(text string) string {
	if !quotedSecret.MatchString(text) {
		return text
	}
	var metadata metav1.ObjectMeta
	if err := json.Unmarshal([]byte(text), &metadata); err != nil {
		return r.token([]byte(text))
	}
	for key, annotation := range metadata.Annotations {
		if quotedSecret.MatchString(annotation) {
			metadata.Annotations[key] = r.token([]byte(annotation))
		}
	}
	redacted, _ := json.Marshal(metadata) // It was JSON.
	return string(redacted)
}

// isPlainStatus is a quick look that is true of most statuses, and of none that tells of a Secret or is odd in any way.
func isPlainStatus(data []byte) bool {
	var status struct {
		Conditions []metav1.Condition         `json:"conditions"`
		Manifests  []workv1.ManifestCondition `json:"resourceStatus"`
	}
	return quickjson.UnmarshalStrict(data, &status) == nil && !slices.ContainsFunc(status.Manifests, mayTell)
}

// statusPayload reports whether it has changed a payload.
func (r *Redactor) statusPayload(data []byte) (_ []byte, changed bool) {
	if !bytes.Contains(data, []byte(`"resourceStatus"`)) || !MayHoldSecret(data) || isPlainStatus(data) {
		return data, false
	}
	var fields map[string]json.RawMessage
	if json.Unmarshal(data, &fields) != nil || fields["resourceStatus"] == nil {
		return data, false
	}
	var status workv1.ManifestWorkStatus
	if json.Unmarshal(fields["resourceStatus"], &status.ResourceStatus.Manifests) != nil ||
		(fields["conditions"] != nil && json.Unmarshal(fields["conditions"], &status.Conditions) != nil) {
		return []byte(r.token(data)), true
	}
	if !Tells(status) {
		return data, false
	}
	status = r.Status(status)
	fields["conditions"], _ = json.Marshal(status.Conditions) // These were all JSON.
	fields["resourceStatus"], _ = json.Marshal(status.ResourceStatus.Manifests)
	data, _ = json.Marshal(fields)
	return data, true
}
