package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/api/openapi"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// fieldManager returns Kubernetes' own keeper of metadata.managedFields.
func (r resource) fieldManager() (*managedfields.FieldManager, error) {
	types, err := openapi.TypeConverter()
	if err != nil {
		return nil, err
	}
	return managedfields.NewDefaultCRDFieldManager(types, oneVersion{}, oneVersion{}, oneVersion{}, r.gvk, r.gvk.GroupVersion(), "", nil)
}

// ownersAfter returns the managed fields once a manager has replaced live, which may be nil, with want.
// As in Kubernetes, this never fails a write: the owners then stay as they are.
func (r resource) ownersAfter(live, want object, manager string) (owners []metav1.ManagedFieldsEntry) {
	if live != nil {
		owners = live.GetManagedFields()
	}
	fields, err := r.fieldManager()
	old, now := standIns(*manifestsOf(live), *manifestsOf(want))
	before, beforeErr := r.asStored(live, old)
	after, afterErr := r.asStored(want, now)
	if errors.Join(err, beforeErr, afterErr) != nil {
		return owners
	}
	if _, err := fields.Update(before, after, manager); err != nil {
		return owners
	}
	return after.GetManagedFields()
}

// standIns returns two short lists that differ if the manifests do. That is all that decides who owns
// them, and spares the field manager megabytes.
func standIns(old, now []workv1.Manifest) (_, _ []workv1.Manifest) {
	one := []workv1.Manifest{{RawExtension: runtime.RawExtension{Raw: []byte("{}")}}}
	switch {
	case len(old) == 0:
		return nil, one
	case slices.EqualFunc(old, now, sameManifest):
		return one, one
	}
	return one, slices.Repeat(one, 2)
}

func sameManifest(a, b workv1.Manifest) bool {
	tree := func(m workv1.Manifest) (tree any) {
		_ = kjson.UnmarshalCaseSensitivePreserveInts(m.Raw, &tree) // The store refuses what is malformed.
		return tree
	}
	return bytes.Equal(a.Raw, b.Raw) || reflect.DeepEqual(tree(a), tree(b))
}

// asStored returns what the hub keeps of an object, with its defaults, so that only a real difference has an owner.
// A bundle or a set gets the given manifests in place of its own.
func (r resource) asStored(o object, manifests []workv1.Manifest) (*unstructured.Unstructured, error) {
	switch given := o.(type) {
	case *workv1.ManifestWork:
		o = &workv1.ManifestWork{ObjectMeta: given.ObjectMeta, Spec: given.Spec}
	case *v1alpha1.BundleSet:
		o = &v1alpha1.BundleSet{ObjectMeta: given.ObjectMeta, Spec: given.Spec}
	}
	work := workOf(o)
	work.Workload.Manifests = nil
	*work = *work.DeepCopy()
	bundle.Default(work)
	work.Workload.Manifests = manifests
	data, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	u, err := r.settable(data)
	if err == nil {
		u.SetResourceVersion("")
	}
	return u, err
}

// settable decodes an object, without the fields that a client cannot set and so cannot own.
func (r resource) settable(data []byte) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &u.Object); err != nil {
		return nil, err
	}
	u.SetGroupVersionKind(r.gvk)
	delete(u.Object, "status")
	for _, name := range []string{"finalizers", "ownerReferences", "generateName", "deletionTimestamp", "deletionGracePeriodSeconds"} {
		unstructured.RemoveNestedField(u.Object, "metadata", name)
	}
	return u, nil
}

// oneVersion is the scheme of kinds that have a single version, and get their defaults elsewhere.
type oneVersion struct{}

func (oneVersion) New(gvk schema.GroupVersionKind) (runtime.Object, error) {
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(gvk)
	return u, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Convert(_, _, _ any) error { return errors.ErrUnsupported }

func (oneVersion) ConvertFieldLabel(schema.GroupVersionKind, string, string) (string, string, error) {
	return "", "", errors.ErrUnsupported
}
