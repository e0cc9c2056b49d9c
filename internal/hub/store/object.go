package store

import (
	"errors"
	"fmt"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// ErrOutdated means that another edit has come between reading a request's basis and its write.
var ErrOutdated = errors.New("the object has changed since it was read")

// Preconditions are what a caller believes an object to be. An empty one always holds.
type Preconditions = metav1.Preconditions

func preconditionsOf(m metav1.ObjectMeta) Preconditions {
	return Preconditions{UID: &m.UID, ResourceVersion: &m.ResourceVersion}
}

// check fails unless the object exists and is as the caller believes.
func (o *object) check(resource schema.GroupResource, p Preconditions) error {
	if !o.Exists {
		return apierrors.NewNotFound(resource, o.Name)
	}
	if uid := ptr.Deref(p.UID, ""); uid != "" && uid != o.UID {
		return apierrors.NewConflict(resource, o.Name, fmt.Errorf("its UID is %s, not %s: it was deleted and created again", o.UID, uid))
	}
	if version := ptr.Deref(p.ResourceVersion, ""); version != "" && version != o.resourceVersion() {
		return apierrors.NewConflict(resource, o.Name, errors.New("the object has been modified; read it again and repeat the change"))
	}
	return nil
}

// checkBasis fails if the object's metadata or version is no longer that of the request's basis. If the write
// repeats the basis's resource version, a new status counts too, so that the caller reads again and decides.
func (t *Tx) checkBasis(o object, version int64, r Request, want metav1.Object) error {
	if r.Basis == nil {
		return nil
	}
	read, _ := t.key.splitMetadata(r.Basis)
	if read.LastApplied != o.Metadata.LastApplied && o.Metadata.LastApplied != "" {
		// What is shown of an annotation that was erased has another hash.
		shown, err := t.blob(o.Metadata.LastApplied)
		if err != nil {
			return err
		}
		o.Metadata.LastApplied = t.key.blob(shown).Hash
	}
	if o.UID != r.Basis.GetUID() || version != r.Basis.GetGeneration() || !read.equal(o.Metadata) ||
		(want.GetResourceVersion() == r.Basis.GetResourceVersion() && o.resourceVersion() != r.Basis.GetResourceVersion()) {
		return ErrOutdated
	}
	return nil
}

func (o *object) resourceVersion() string { return strconv.FormatInt(o.Seq, 10) }

// invalidObject returns nil if there are no errors. It names only the first few of many.
func invalidObject(kind schema.GroupVersionKind, name string, errs field.ErrorList) error {
	const maxCauses = 20
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(kind.GroupKind(), name, errs[:min(len(errs), maxCauses)])
}
