package apply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	workv1 "open-cluster-management.io/api/work/v1"
)

type verb int

const (
	leave verb = iota
	create
	mergePatch
	serverSideApply
)

// step is the one write that brings an object's content in line, if it needs any.
type step struct {
	verb verb
	// object is for create and serverSideApply, and patch for mergePatch.
	object  *unstructured.Unstructured
	patch   []byte
	manager string
	force   bool
	// content is the part of the manifest that is kept in line.
	content map[string]any
	// applied is what to remember afterwards. It lacks the UID and the result, and is empty if there is nothing.
	applied lastApplied
}

// plan decides what to do about one object. Live is nil if it does not exist.
func plan(strategy workv1.UpdateStrategy, desired, live *unstructured.Unstructured, last lastApplied) (s step, err error) {
	s = step{object: desired.DeepCopy(), manager: workv1.DefaultFieldManager}
	switch strategy.Type {
	case workv1.UpdateStrategyTypeReadOnly:
		return s, nil
	case workv1.UpdateStrategyTypeServerSideApply:
		s.verb = serverSideApply
		if options := strategy.ServerSideApply; options != nil {
			if len(options.IgnoreFields) > 0 {
				return s, fmt.Errorf("ignoreFields is %w; leave those fields out of the manifest instead", ErrUnsupported)
			}
			s.manager, s.force = cmp.Or(options.FieldManager, s.manager), options.Force
		}
	case workv1.UpdateStrategyTypeCreateOnly, workv1.UpdateStrategyTypeUpdate, "":
		// As in OCM, a manifest's owners never count here, and its finalizers only at creation.
		s.object.SetOwnerReferences(nil)
		desired = s.object.DeepCopy()
		desired.SetFinalizers(nil)
		switch {
		case live == nil:
			s.verb = create
		case strategy.Type == workv1.UpdateStrategyTypeCreateOnly:
			return s, nil
		default:
			s.verb = mergePatch
		}
	default:
		return s, fmt.Errorf("strategy %q is %w", strategy.Type, ErrUnsupported)
	}

	s.content = maps.Clone(desired.Object)
	delete(s.content, "status")
	s.applied.Strategy = fmt.Sprintf("%s/%s/%t", strategy.Type, s.manager, s.force)
	if s.applied.Manifest, err = json.Marshal(s.content); err != nil || live == nil {
		return s, err
	}
	if last.UID != string(live.GetUID()) {
		last = lastApplied{}
	}
	if last.Strategy == s.applied.Strategy && bytes.Equal(last.Manifest, s.applied.Manifest) && last.Result == fingerprint(live, s.content) {
		s.verb = leave
	} else if s.verb == mergePatch {
		if s.patch, err = threeWayPatch(last.Manifest, s.content, live); s.patch == nil {
			s.verb = leave
		}
	}
	return s, err
}

// fingerprint sums up the fields of live that content sets. Comparing it with what the server
// last answered, rather than with the manifest, keeps defaults and rewritten values, such as
// 0.5 as "500m", from counting as a change.
func fingerprint(live *unstructured.Unstructured, content map[string]any) string {
	encoded, _ := json.Marshal(project(live.Object, content)) // It was decoded from JSON.
	return hexSHA256(encoded)
}

// project returns the part of live that lies under the keys of shape.
func project(live, shape any) any {
	switch live := live.(type) {
	case map[string]any:
		if keys, isMap := shape.(map[string]any); isMap {
			fields := make(map[string]any, len(keys))
			for key, value := range keys {
				if value != nil {
					fields[key] = project(live[key], value)
				}
			}
			return fields
		}
	case []any:
		shapes, _ := shape.([]any)
		items := slices.Clone(live)
		for i := range min(len(items), len(shapes)) {
			items[i] = project(items[i], shapes[i])
		}
		return items
	}
	return live
}

// threeWayPatch returns a JSON merge patch that sets what desired has and removes what
// only last had, or nil if there is nothing to do. Lists are replaced whole.
func threeWayPatch(last json.RawMessage, desired map[string]any, live *unstructured.Unstructured) ([]byte, error) {
	var previous map[string]any
	if last != nil {
		if err := utiljson.Unmarshal(last, &previous); err != nil {
			return nil, err
		}
	}
	desired = runtime.DeepCopyJSON(desired)
	for _, field := range []string{"labels", "annotations"} {
		keepOthersEntries(previous, desired, "metadata", field)
	}
	modified, err := json.Marshal(desired)
	if err != nil {
		return nil, err
	}
	current, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(last, modified, current)
	if err != nil || string(patch) == "{}" {
		return nil, err
	}
	return patch, nil
}

// keepOthersEntries turns the loss of a whole map into the loss of our own entries in it.
func keepOthersEntries(previous, desired map[string]any, path ...string) {
	now, _, _ := unstructured.NestedFieldNoCopy(desired, path...)
	if now != nil {
		return
	}
	unstructured.RemoveNestedField(desired, path...)
	if before, _, _ := unstructured.NestedFieldNoCopy(previous, path...); before != nil {
		_ = unstructured.SetNestedMap(desired, map[string]any{}, path...) // The parent is a map: the manifest has a name.
	}
}
