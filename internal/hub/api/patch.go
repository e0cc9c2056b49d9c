package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"
)

const (
	maxOperations = 10_000
	// The patch library parses a value once for each level above it that a patch goes through.
	maxPatchDepth = 64
)

func (s *server) patch(c call, r resource) error {
	w, err := c.write()
	if err != nil {
		return err
	}
	w.Patch = true
	var prepare func(call, resource, write, []byte) (change, error)
	switch types.PatchType(c.mediaType()) {
	// A strategic patch, which "kubectl patch" sends by default, differs only in lists that have a merge key. We have none.
	case types.MergePatchType, types.StrategicMergePatchType:
		prepare = mergePatch
	case types.JSONPatchType:
		prepare = jsonPatch
	case types.ApplyYAMLPatchType:
		prepare, w.upsert = serverSideApply, true
	default:
		return unsupportedMedia(fmt.Sprintf("a patch must be %s, %s or %s", types.MergePatchType, types.JSONPatchType, types.ApplyYAMLPatchType))
	}
	if !w.upsert && c.URL.Query().Has("force") {
		return apierrors.NewBadRequest("force is for server-side apply only")
	}
	body, err := c.body()
	if err != nil {
		return err
	}
	change, err := prepare(c, r, w, body)
	if err != nil {
		return err
	}
	return s.edit(c, r, w, change)
}

// mergePatch takes a list of manifests whole, as RFC 7386 says. The library would drop the nulls in them, which have a meaning.
func mergePatch(c call, r resource, w write, patch []byte) (change, error) {
	given := r.empty()
	if err := c.unmarshal(patch, given, kjson.DisallowDuplicateFields); err != nil {
		return nil, err
	}
	manifests := *manifestsOf(given)
	if len(manifests) > 0 {
		remove, err := jsonpatch.DecodePatch(fmt.Appendf(nil, `[{"op": "remove", "path": "/%s"}]`, strings.Join(r.manifestsPath(), "/")))
		if err == nil {
			patch, err = remove.Apply(patch)
		}
		if err != nil {
			return nil, unreadable(err)
		}
	}
	var tree any
	if err := json.Unmarshal(patch, &tree); err != nil {
		return nil, unreadable(err)
	} else if isDeeper(tree, maxPatchDepth) {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("outside its manifests, the patch is nested more than %d levels deep", maxPatchDepth))
	}

	return func(live object) (object, error) {
		want, err := c.patched(r, live, func(document []byte) ([]byte, error) { return jsonpatch.MergePatch(document, patch) })
		if err != nil {
			return nil, err
		}
		if len(manifests) > 0 {
			*manifestsOf(want) = manifests
			if err := refuseRounding(w.manager, live, want); err != nil {
				return nil, err
			}
		}
		want.SetResourceVersion(given.GetResourceVersion())
		want.SetManagedFields(r.ownersAfter(live, want, w.manager))
		return want, nil
	}, nil
}

func isDeeper(tree any, levels int) bool {
	var children []any
	switch tree := tree.(type) {
	case map[string]any:
		children = slices.Collect(maps.Values(tree))
	case []any:
		children = tree
	default:
		return false
	}
	return levels == 0 || slices.ContainsFunc(children, func(child any) bool { return isDeeper(child, levels-1) })
}

// jsonPatch may test any field, so its result keeps the resource version that it was made from.
func jsonPatch(c call, r resource, w write, body []byte) (change, error) {
	patch, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, unreadable(err)
	}
	if len(patch) > maxOperations {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a JSON patch may have %d operations", maxOperations))
	}
	for _, operation := range patch {
		path, _ := operation.Path() // Apply refuses one that is missing.
		from, _ := operation.From()
		if max(strings.Count(path, "/"), strings.Count(from, "/")) > maxPatchDepth {
			return nil, apierrors.NewBadRequest(fmt.Sprintf("a path of the patch has more than %d levels", maxPatchDepth))
		}
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = maxBodyBytes // Copies of copies would double an object with each operation.
	return func(live object) (object, error) {
		want, err := c.patched(r, live, func(document []byte) (_ []byte, err error) {
			defer func() {
				if recover() != nil { // The library panics when a test compares lists that have a null.
					err = errors.New("an operation cannot be carried out on a null")
				}
			}()
			return patch.ApplyWithOptions(document, options)
		})
		if err == nil {
			want.SetManagedFields(r.ownersAfter(live, want, w.manager))
		}
		return want, err
	}, nil
}

// patched returns what an edit of its JSON makes of an object.
func (c call) patched(r resource, live object, edit func([]byte) ([]byte, error)) (object, error) {
	document, err := json.Marshal(live)
	if err != nil {
		return nil, err
	}
	if document, err = edit(document); err != nil {
		return nil, failure(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "the patch does not apply: "+err.Error())
	}
	want := r.empty()
	if err := c.unmarshal(document, want); err != nil {
		return nil, err
	}
	return want, matchURL(c, r, want)
}
