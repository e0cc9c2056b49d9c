package apply

import (
	"cmp"
	"crypto/md5" //nolint:gosec // Only to recognise OCM's digest.
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

const hashAnnotation = workv1.ManifestConfigSpecHashAnnotationKey

// ignoreRules are an object's ignoreFields, compiled and tried on its manifest. The zero value ignores nothing.
type ignoreRules struct {
	ignoring
	onPresent, onChange selectors
	// stockHash is what OCM's agent would have written in place of Hash.
	stockHash string
}

type selectors []*rules.Selector

func compileIgnoreRules(fields []workv1.IgnoreField, manifest, desired *unstructured.Unstructured) (r ignoreRules, _ error) {
	if len(fields) == 0 {
		return r, nil
	}
	for _, field := range fields {
		selector, err := rules.CompileSelector(field.JSONPaths, field.JSONPointers, field.JQPathExpressions)
		if err != nil {
			return r, fmt.Errorf("%w: %w", ErrIgnoreFields, err)
		}
		if field.Condition == workv1.IgnoreFieldsConditionOnSpokeChange {
			r.onChange = append(r.onChange, selector)
		} else {
			r.onPresent = append(r.onPresent, selector)
		}
	}
	reduced, presentErr := r.onPresent.without(desired.Object)
	enforced, err := slices.Concat(r.onPresent, r.onChange).without(desired.Object)
	if err != nil || presentErr != nil {
		return r, fmt.Errorf("%w: %w", ErrIgnoreFields, cmp.Or(err, presentErr))
	}
	r.ignoring = ignoring{Rules: hexSHA256(encode(fields)), Hash: hexSHA256(encode(reduced)), Enforced: encode(enforced)}

	stock := manifest.DeepCopy()
	stock.SetUID("")
	dropNullTimestamps(stock.Object)
	stock.Object, _ = r.onPresent.without(stock.Object)
	r.stockHash = fmt.Sprintf("%x", md5.Sum(fmt.Appendf(nil, "&{%v}", stock.Object))) //nolint:gosec // See the import.
	return r, nil
}

// inForce returns the selectors that count now: OnSpokeChange holds until the manifest changes.
func (r ignoreRules) inForce(live *unstructured.Unstructured, last lastApplied) selectors {
	noted := live.GetAnnotations()[hashAnnotation]
	if r.Hash == noted || r.Hash == last.Ignoring.Hash || (r.stockHash == noted && last.Ignoring.Hash == "") {
		return slices.Concat(r.onPresent, r.onChange)
	}
	return r.onPresent
}

// paths returns what the selectors name in an object, in order, even if some do not fit it.
func (all selectors) paths(schema *merge.Schema, object map[string]any) (paths []fieldpath.Path, _ error) {
	// A Secret's rules may speak of stringData, which is gone by now.
	view, folded := object, object["kind"] == secretKind.Kind && object["apiVersion"] == "v1" && object["stringData"] == nil
	if folded {
		view = maps.Clone(object)
		view["stringData"] = runtime.DeepCopyJSONValue(object["data"])
	}
	var errs []error
	for _, selector := range all {
		locations, err := selector.Select(view)
		errs = append(errs, err)
		for _, location := range locations {
			if folded && len(location) > 0 && location[0] == "stringData" {
				location[0] = "data"
			}
			if path := schema.Locate(object, location); holdsIdentity(path) {
				errs = append(errs, errors.New("an object's apiVersion, kind, name and namespace cannot be ignored"))
			} else {
				paths = append(paths, path)
			}
		}
	}
	slices.SortFunc(paths, fieldpath.Path.Compare)
	return slices.CompactFunc(paths, fieldpath.Path.Equals), errors.Join(errs...)
}

func holdsIdentity(path fieldpath.Path) bool {
	return slices.Contains([]string{"", ".apiVersion", ".kind", ".metadata", ".metadata.name", ".metadata.namespace"}, path.String())
}

func (all selectors) without(object map[string]any) (map[string]any, error) {
	var schema *merge.Schema
	paths, err := all.paths(schema, object)
	reduced := runtime.DeepCopyJSON(object)
	for _, path := range slices.Backward(paths) {
		schema.Remove(reduced, path)
	}
	return reduced, err
}

// leaveToCluster returns a copy of an object in which the selected fields have what value
// makes of the live ones. Inside a list item that is not live, they stay: they are first values.
func (all selectors) leaveToCluster(schema *merge.Schema, object, live map[string]any, value func(fieldpath.Path) any) map[string]any {
	result := runtime.DeepCopyJSON(object)
	// Faults in the manifest were reported when the rules were compiled, and live may have any shape.
	ours, _ := all.paths(schema, object)
	theirs, _ := all.paths(schema, live)
	byPosition := func(path fieldpath.Path) bool { return path[len(path)-1].Index != nil }

	// Items with no identity cannot be paired, so the cluster's take the place of the manifest's.
	for _, path := range slices.Backward(ours) {
		if byPosition(path) {
			schema.Remove(result, path)
		}
	}
	moved := pairMoved(ours, theirs)
	for _, path := range theirs {
		if byPosition(path) || (schema.Get(object, path) == nil && moved[shapeOf(path)] == nil) {
			schema.Set(result, path, value(path), live)
		}
	}
	for _, path := range slices.DeleteFunc(ours, byPosition) {
		from := path
		if shape := shapeOf(path); moved[shape] != nil {
			from, moved[shape] = moved[shape][0], moved[shape][1:]
		}
		if schema.Get(live, enclosingItem(from)) != nil {
			schema.Set(result, path, value(from), live)
		}
	}
	return result
}

// pairMoved returns the live paths of each shape of which both sides have equally many.
// Those pair up in order, though items without an identity have moved in their list.
func pairMoved(ours, theirs []fieldpath.Path) map[string][]fieldpath.Path {
	byShape, count := map[string][]fieldpath.Path{}, map[string]int{}
	for _, path := range theirs {
		byShape[shapeOf(path)] = append(byShape[shapeOf(path)], path)
	}
	for _, path := range ours {
		count[shapeOf(path)]++
	}
	maps.DeleteFunc(byShape, func(shape string, paths []fieldpath.Path) bool { return len(paths) != count[shape] })
	return byShape
}

// shapeOf is the same for paths that differ only in their indexes.
func shapeOf(path fieldpath.Path) string {
	path = path.Copy()
	for i := range path {
		if path[i].Index != nil {
			path[i].Index = new(0)
		}
	}
	return path.String()
}

// enclosingItem returns the path of the innermost list item around a field, or of the object.
func enclosingItem(path fieldpath.Path) fieldpath.Path {
	n := len(path) - 1
	for n > 0 && path[n-1].FieldName != nil {
		n--
	}
	return path[:n]
}
