package store

import (
	"errors"
	"fmt"
	"maps"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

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

func (o *object) resourceVersion() string { return strconv.FormatInt(o.Seq, 10) }

func (m metadata) equal(other metadata) bool {
	return maps.Equal(m.Labels, other.Labels) && maps.Equal(m.Annotations, other.Annotations) && m.LastApplied == other.LastApplied
}

func (v view) objectMeta(o object) (metav1.ObjectMeta, error) {
	m := metav1.ObjectMeta{
		Name: o.Name, UID: o.UID, ResourceVersion: o.resourceVersion(), CreationTimestamp: metav1.NewTime(o.Created),
		Labels: o.Metadata.Labels, Annotations: maps.Clone(o.Metadata.Annotations),
	}
	if o.Metadata.LastApplied == "" {
		return m, nil
	}
	lastApplied, err := v.blob(o.Metadata.LastApplied)
	metav1.SetMetaDataAnnotation(&m, lastAppliedAnnotation, string(lastApplied))
	return m, err
}

// invalidObject returns nil if there are no errors. It names only the first few of many.
func invalidObject(kind schema.GroupVersionKind, name string, errs field.ErrorList) error {
	const maxCauses = 20
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(kind.GroupKind(), name, errs[:min(len(errs), maxCauses)])
}
