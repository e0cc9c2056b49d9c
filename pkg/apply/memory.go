package apply

import (
	"bytes"
	"encoding/json"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// Memory is what was last applied to each object of a bundle. It tells a field that was
// dropped from one that someone else set, and a value that the server rewrote from drift.
// Keep it as JSON across restarts; it holds Secrets. Without it, Update leaves dropped
// fields in place, and an object may get one write that changes nothing.
type Memory struct {
	applied map[objectID]lastApplied
	// isComplete is for one call, and is not stored.
	isComplete func(workv1.ManifestResourceMeta, *unstructured.Unstructured) bool
}

// WithComplete returns the memory for a call that asks, before it writes an object, whether
// that has finished its job. Live is nil if it does not exist. If so, and the bundle has applied
// it before, it is neither updated nor created again. It is still pruned and deleted.
func (m Memory) WithComplete(isComplete func(object workv1.ManifestResourceMeta, live *unstructured.Unstructured) bool) Memory {
	m.isComplete = isComplete
	return m
}

// objectID leaves out the API version, which is no part of an object's identity.
type objectID string

func idOf(id workv1.ResourceIdentifier) objectID {
	return objectID(id.Group + "/" + id.Resource + "/" + id.Namespace + "/" + id.Name)
}

type lastApplied struct {
	UID      string   `json:"uid"`
	Strategy strategy `json:"strategy"`
	// Manifest is missing if the bundle has never written the object's content.
	Manifest json.RawMessage `json:"manifest,omitempty"`
	// Answer is what the server made of the manifest's fields, if it changed any: it
	// fills in defaults, drops what is empty, and writes 0.5 as "500m".
	Answer   json.RawMessage `json:"answer,omitempty"`
	Ignoring ignoring        `json:"ignoring,omitzero"`
	// Yields means that the last pass lost a conflict with another bundle.
	Yields bool `json:"yields,omitempty"`
}

// ignoring is what ignoreFields made of a manifest.
type ignoring struct {
	// Rules is a digest of the settings.
	Rules string `json:"rules"`
	// Hash is that of the manifest without its OnSpokePresent fields.
	Hash string `json:"hash"`
	// Enforced is the manifest without any ignored field.
	Enforced json.RawMessage `json:"enforced"`
}

// sameRequest reports whether the bundle asks the same of the object in both.
func (a lastApplied) sameRequest(b lastApplied) bool {
	return a.Strategy == b.Strategy && a.Ignoring.Rules == b.Ignoring.Rules && bytes.Equal(a.Manifest, b.Manifest)
}

// answered notes what the object holds once it is in line with the manifest.
func (a lastApplied) answered(uid string, manifest, live map[string]any) lastApplied {
	a.UID, a.Answer = uid, nil
	if answer := merge.Project(live, manifest); !merge.Equal(answer, manifest) {
		a.Answer = encode(answer)
	}
	return a
}

func (a lastApplied) answer() map[string]any {
	if a.Answer == nil {
		return decode(a.Manifest)
	}
	return decode(a.Answer)
}

// enforced returns the fields that the bundle insists on.
func (a lastApplied) enforced() map[string]any {
	switch {
	case a.Yields || a.Strategy.kind == workv1.UpdateStrategyTypeCreateOnly:
		return nil
	case a.Ignoring.Enforced != nil:
		return decode(a.Ignoring.Enforced)
	}
	return decode(a.Manifest)
}

// encode is for what was decoded from JSON, and so cannot fail. It sorts keys.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// decode returns nil if there is no object.
func decode(data json.RawMessage) (object map[string]any) {
	if len(data) > 0 {
		object, _ = quickjson.UnmarshalObject(data)
	}
	return object
}

// MarshalJSON implements [json.Marshaler].
func (m Memory) MarshalJSON() ([]byte, error) { return json.Marshal(m.applied) }

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Memory) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.applied) }

func (m Memory) clone() Memory {
	applied := make(map[objectID]lastApplied, len(m.applied))
	maps.Copy(applied, m.applied)
	return Memory{applied: applied}
}

func (m Memory) keepOnly(objects []recorded) {
	keep := idsOf(objects)
	maps.DeleteFunc(m.applied, func(id objectID, _ lastApplied) bool { return !keep[id] })
}

func idsOf(objects []recorded) map[objectID]bool {
	ids := make(map[objectID]bool, len(objects))
	for _, object := range objects {
		ids[idOf(object.ResourceIdentifier)] = true
	}
	return ids
}
