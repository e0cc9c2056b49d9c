package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// A record's annotations say whose it is. One without them is a stock agent's, and is taken over.
const (
	sourceAnnotation  = "spokewire.io/source"
	idAnnotation      = "spokewire.io/resource-id"
	versionAnnotation = "spokewire.io/version"
	clusterAnnotation = "spokewire.io/cluster"

	sourceLabel = "cloudevents.open-cluster-management.io/originalsource"
)

var (
	recordKind     = schema.GroupVersionKind{Group: workv1.GroupName, Version: "v1", Kind: "AppliedManifestWork"}
	recordResource = recordKind.GroupVersion().WithResource("appliedmanifestworks")
)

// record is a bundle's AppliedManifestWork, as last read or written.
type record struct {
	workv1.AppliedManifestWork
	client dynamic.ResourceInterface
	// unpinned has the UIDs that were cleared only in case, to put back at the end of the pass.
	unpinned map[objectID]string
}

func (e *Engine) recordName(h bundle.Header) string { return e.hubHash + "-" + h.NameOrID() }

func (r *record) ref() kube.Ref { return kube.Ref{GroupVersionResource: recordResource, Name: r.Name} }

func hexSHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// readRecord returns the record under a bundle's name. Its UID is empty if there is none.
func (e *Engine) readRecord(ctx context.Context, h bundle.Header) (*record, error) {
	r := &record{unpinned: map[objectID]string{}}
	r.Name = e.recordName(h)
	r.client = e.client.For(r.ref())
	err := r.send(ctx, "read", func(ctx context.Context, _ *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.client.Get(ctx, r.Name, metav1.GetOptions{})
	})
	if apierrors.IsNotFound(err) {
		return r, nil
	}
	return r, err
}

// findRecord returns nil if the bundle has no record. Another source may take over one of a
// stock agent's by applying a bundle of its name, but not delete it.
func (e *Engine) findRecord(ctx context.Context, h bundle.Header) (*record, error) {
	r, err := e.readRecord(ctx, h)
	if err != nil || r.UID == "" || r.claimedByOther(h) {
		return nil, err
	}
	if _, claimed := r.Annotations[idAnnotation]; !claimed && cmp.Or(r.Labels[sourceLabel], h.Source) != h.Source {
		return nil, nil
	}
	return r, nil
}

// claimRecord returns the bundle's record, created or marked with this version as needed.
func (e *Engine) claimRecord(ctx context.Context, h bundle.Header) (*record, error) {
	r, err := e.readRecord(ctx, h)
	if err != nil {
		return nil, err
	}
	if r.claimedByOther(h) {
		return nil, fmt.Errorf("the name %q is taken on this cluster by bundle %s of source %q; rename one of them",
			h.NameOrID(), r.Annotations[idAnnotation], r.Annotations[sourceAnnotation])
	}
	before := maps.Clone(r.Annotations)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, sourceAnnotation, h.Source)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, idAnnotation, h.ID)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, versionAnnotation, strconv.Itoa(int(h.Version)))
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, clusterAnnotation, h.Cluster)
	if delete(r.Annotations, bundle.DigestAnnotation); h.Digest() != "" {
		r.Annotations[bundle.DigestAnnotation] = h.Digest()
	}
	switch {
	case r.UID == "":
		return r, e.createRecord(ctx, r, h)
	case !maps.Equal(before, r.Annotations):
		return r, r.update(ctx)
	}
	return r, nil
}

func (e *Engine) createRecord(ctx context.Context, r *record, h bundle.Header) error {
	r.Labels = maps.Clone(h.Labels)
	if len(validation.IsValidLabelValue(h.Source)) == 0 {
		metav1.SetMetaDataLabel(&r.ObjectMeta, sourceLabel, h.Source)
	}
	r.Finalizers = []string{workv1.AppliedManifestWorkFinalizer}
	r.Spec = workv1.AppliedManifestWorkSpec{HubHash: e.hubHash, AgentID: e.hubHash, ManifestWorkName: h.NameOrID()}

	// An apply, because the server delays a create by 2 s while the CRD is new. Under a
	// manager of its own, so that the loser of a race for the name gets a conflict.
	options := metav1.ApplyOptions{FieldManager: workv1.DefaultFieldManager + "-" + hexSHA256([]byte(h.Source + "/" + h.ID))[:12]}
	create := func() error {
		return r.send(ctx, "create", func(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
			delete(obj.Object, "status")
			return r.client.Apply(ctx, r.Name, obj, options)
		})
	}
	err := create()
	if apierrors.IsNotFound(err) { // Someone has removed the CRD.
		if err = e.installCRD(ctx); err == nil {
			err = create()
		}
	}
	return err
}

func (r *record) claimedByOther(h bundle.Header) bool {
	id, claimed := r.Annotations[idAnnotation]
	return claimed && (id != h.ID || r.Annotations[sourceAnnotation] != h.Source)
}

func (r *record) update(ctx context.Context) error {
	return r.send(ctx, "update", func(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
		return r.client.Update(ctx, obj, metav1.UpdateOptions{FieldManager: workv1.DefaultFieldManager})
	})
}

// remove deletes a record that owns nothing any more.
func (r *record) remove(ctx context.Context) error {
	if i := slices.Index(r.Finalizers, workv1.AppliedManifestWorkFinalizer); i >= 0 {
		r.Finalizers = slices.Delete(r.Finalizers, i, i+1)
		if err := r.update(ctx); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	err := r.client.Delete(ctx, r.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &r.UID}})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete the bundle's AppliedManifestWork: %w", err)
	}
	return nil
}

// send makes one request with the record, and takes the server's answer in its place.
func (r *record) send(ctx context.Context, verb string, request func(context.Context, *unstructured.Unstructured) (*unstructured.Unstructured, error)) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	r.SetGroupVersionKind(recordKind)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&r.AppliedManifestWork)
	if err != nil {
		return err
	}
	answer, err := request(ctx, &unstructured.Unstructured{Object: content})
	if err != nil {
		return fmt.Errorf("%s the bundle's AppliedManifestWork: %w", verb, err)
	}
	r.AppliedManifestWork = workv1.AppliedManifestWork{}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, &r.AppliedManifestWork)
}

func (r *record) reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: recordKind.GroupVersion().String(), Kind: recordKind.Kind, Name: r.Name, UID: r.UID}
}
