package api

import (
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/manifest"
)

func (r resource) manifestsPath() []string { return r.inWork("workload", "manifests") }

func serverSideApply(c call, r resource, w write, body []byte) (change, error) {
	if c.URL.Query().Get("fieldManager") == "" {
		return nil, apierrors.NewBadRequest("a server-side apply needs the parameter fieldManager")
	}
	given, intent, err := c.decodeIntent(r, body)
	if err != nil {
		return nil, err
	}
	fields, err := r.fieldManager()
	if err != nil {
		return nil, err
	}

	return func(live object) (object, error) {
		if live == nil && given.GetUID() != "" {
			return nil, apierrors.NewConflict(r.groupResource(), given.GetName(), errors.New("no object has that metadata.uid; leave it out to create one"))
		}
		before, err := r.asStored(live, *manifestsOf(live))
		if err != nil {
			return nil, err
		}
		merged, err := fields.Apply(before, intent.DeepCopy(), w.manager, c.flag("force"))
		if _, isStatus := errors.AsType[*apierrors.StatusError](err); isStatus {
			return nil, err
		} else if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		return r.applied(merged.(*unstructured.Unstructured), given, live)
	}, nil
}

// decodeIntent returns an applied object, and the fields that it has an opinion on. As in
// Kubernetes, an unknown field is refused whatever fieldValidation says.
func (c call) decodeIntent(r resource, body []byte) (given object, intent *unstructured.Unstructured, err error) {
	if !json.Valid(body) {
		if body, err = manifest.ToJSON("body", body, c.warn); err != nil {
			return nil, nil, apierrors.NewBadRequest(err.Error())
		}
	}
	given = r.empty()
	faults, err := kjson.UnmarshalStrict(body, given)
	if err := errors.Join(append(faults, err)...); err != nil {
		return nil, nil, apierrors.NewBadRequest(err.Error())
	}
	if given.GetObjectKind().GroupVersionKind().Empty() {
		return nil, nil, apierrors.NewBadRequest(fmt.Sprintf("a server-side apply needs apiVersion %q and kind %q", r.gvk.GroupVersion(), r.gvk.Kind))
	}
	if err := matchURL(c, r, given); err != nil {
		return nil, nil, err
	}

	if intent, err = r.settable(body); err != nil {
		return nil, nil, unreadable(err)
	}
	intent.SetNamespace(given.GetNamespace())
	defaulted, err := r.asStored(given, nil)
	if err != nil {
		return nil, nil, unreadable(err)
	}
	configsPath := r.inWork("manifestConfigs") // A list is compared whole, so it needs its defaults before the merge.
	if configs, found, _ := unstructured.NestedFieldNoCopy(defaulted.Object, configsPath...); found {
		err = unstructured.SetNestedField(intent.Object, configs, configsPath...)
	}
	return given, intent, err
}

// applied gives the result of a merge its type. The manifests are one list from one side, and are
// taken from there, since the merge rounds a number that does not fit 64 bits.
func (r resource) applied(merged *unstructured.Unstructured, given, live object) (object, error) {
	left, _, _ := unstructured.NestedFieldNoCopy(merged.Object, r.manifestsPath()...)
	unstructured.RemoveNestedField(merged.Object, r.manifestsPath()...)
	data, err := merged.MarshalJSON()
	if err != nil {
		return nil, err
	}
	want := r.empty()
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, want); err != nil {
		return nil, unreadable(err)
	}
	if manifests := *manifestsOf(given); manifests != nil {
		*manifestsOf(want) = manifests
	} else if list, _ := left.([]any); len(list) > 0 {
		*manifestsOf(want) = *manifestsOf(live)
	}
	// These are not stored, but get their warning.
	want.SetFinalizers(given.GetFinalizers())
	want.SetOwnerReferences(given.GetOwnerReferences())
	return want, nil
}
