package apply

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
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
	// applied is what to remember afterwards. It lacks the UID, and is empty if there is nothing.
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

	content := withoutStatus(desired)
	s.applied.Strategy = fmt.Sprintf("%s/%s/%t", strategy.Type, s.manager, s.force)
	if s.applied.Manifest, err = json.Marshal(content); err != nil || live == nil {
		return s, err
	}
	if last.UID != string(live.GetUID()) {
		last = lastApplied{}
	}
	if last.Strategy == s.applied.Strategy && bytes.Equal(last.Manifest, s.applied.Manifest) && contains(live.Object, content) {
		s.verb = leave
	} else if s.verb == mergePatch {
		if s.patch, err = threeWayPatch(last.Manifest, content, live); s.patch == nil {
			s.verb = leave
		}
	}
	return s, err
}

func withoutStatus(obj *unstructured.Unstructured) map[string]any {
	content := obj.DeepCopy().Object
	delete(content, "status")
	return content
}

// contains reports whether live has everything that desired sets. It may have more, and may
// lack what is empty: the server fills in defaults and drops zero values.
func contains(live, desired any) bool {
	switch desired := desired.(type) {
	case map[string]any:
		fields, isMap := live.(map[string]any)
		for key, value := range desired {
			if !contains(fields[key], value) {
				return false
			}
		}
		return isMap || live == nil
	case []any:
		items, _ := live.([]any)
		if len(items) != len(desired) {
			return false
		}
		for i := range desired {
			if !contains(items[i], desired[i]) {
				return false
			}
		}
		return true
	}
	return live == desired || desired == nil || (live == nil && reflect.ValueOf(desired).IsZero())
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
