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

	"github.com/spokewire/spokewire/internal/resourcemeta"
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
	// isNew means that this pass has created it.
	isNew      bool
	lastAnswer *unstructured.Unstructured
}

func (e *Engine) recordName(h bundle.Header) string { return e.hubHash + "-" + h.NameOrID() }

func (e *Engine) recordRef(h bundle.Header) kube.Ref {
	return kube.Ref{GroupVersionResource: recordResource, Name: e.recordName(h)}
}

func (r *record) ref() kube.Ref { return kube.Ref{GroupVersionResource: recordResource, Name: r.Name} }

func hexSHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (e *Engine) newRecord(h bundle.Header) *record {
	r := &record{unpinned: map[objectID]string{}}
	r.Name = e.recordName(h)
	r.client = e.client.For(r.ref())
	return r
}

// readRecord returns the record under a bundle's name. Its UID is empty if there is none.
func (e *Engine) readRecord(ctx context.Context, h bundle.Header) (*record, error) {
	r := e.newRecord(h)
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
func (p *pass) claimRecord(ctx context.Context, targets []*target, expected *kube.Expectation) (*record, error) {
	h := p.spec.Header
	if expected.Unseen(p.recordRef(h)) {
		if r, err := p.createRecord(ctx, targets); !wasThereAfterAll(err) {
			return r, err
		}
	}
	r, err := p.readRecord(ctx, h)
	switch {
	case err != nil:
		return nil, err
	case r.UID == "":
		return p.createRecord(ctx, targets)
	case r.claimedByOther(h):
		return nil, fmt.Errorf("the name %q is taken on this cluster by bundle %s of source %q; rename one of them",
			h.NameOrID(), r.Annotations[idAnnotation], r.Annotations[sourceAnnotation])
	case r.mark(h):
		return r, r.update(ctx)
	}
	return r, nil
}

// mark reports whether it has changed anything.
func (r *record) mark(h bundle.Header) bool {
	before := maps.Clone(r.Annotations)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, sourceAnnotation, h.Source)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, idAnnotation, h.ID)
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, versionAnnotation, strconv.Itoa(int(h.Version)))
	metav1.SetMetaDataAnnotation(&r.ObjectMeta, clusterAnnotation, h.Cluster)
	if delete(r.Annotations, bundle.DigestAnnotation); h.Digest() != "" {
		r.Annotations[bundle.DigestAnnotation] = h.Digest()
	}
	return !maps.Equal(before, r.Annotations)
}

// createRecord fails if there is one. The new record lists the targets, as far as an annotation can.
func (p *pass) createRecord(ctx context.Context, targets []*target) (*record, error) {
	h := p.spec.Header
	r := p.newRecord(h)
	r.mark(h)
	r.Labels = maps.Clone(h.Labels)
	if len(validation.IsValidLabelValue(h.Source)) == 0 {
		metav1.SetMetaDataLabel(&r.ObjectMeta, sourceLabel, h.Source)
	}
	r.Finalizers = []string{workv1.AppliedManifestWorkFinalizer}
	r.Spec = workv1.AppliedManifestWorkSpec{HubHash: p.hubHash, AgentID: p.hubHash, ManifestWorkName: h.NameOrID()}
	r.intendAtCreation(targets)

	create := func() error {
		return r.send(ctx, "create", func(ctx context.Context, obj *unstructured.Unstructured) (*unstructured.Unstructured, error) {
			delete(obj.Object, "status")
			if p.isCRDNew() { // The server then delays a create by 2 s, but not an apply.
				obj.SetResourceVersion(noSuchVersion)
				return r.client.Apply(ctx, r.Name, obj, metav1.ApplyOptions{FieldManager: workv1.DefaultFieldManager})
			}
			return r.client.Create(ctx, obj, metav1.CreateOptions{FieldManager: workv1.DefaultFieldManager})
		})
	}
	err := create()
	if apierrors.IsNotFound(err) { // Someone has removed the CRD.
		if err = p.installCRD(ctx); err == nil {
			err = create()
		}
	}
	r.isNew = err == nil
	return r, err
}

func (r *record) claimedByOther(h bundle.Header) bool {
	id, claimed := r.Annotations[idAnnotation]
	return claimed && (id != h.ID || r.Annotations[sourceAnnotation] != h.Source)
}

func (r *record) update(ctx context.Context) error {
	if len(r.Status.AppliedResources) > 0 {
		delete(r.Annotations, intentAnnotation)
	}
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
	r.AppliedManifestWork, r.lastAnswer = workv1.AppliedManifestWork{}, answer
	// An update without managedFields leaves them as they are, so neither side need read them.
	return runtime.DefaultUnstructuredConverter.FromUnstructured(resourcemeta.WithoutManagedFields(answer.Object), &r.AppliedManifestWork)
}

func (r *record) reference() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: recordKind.GroupVersion().String(), Kind: recordKind.Kind, Name: r.Name, UID: r.UID}
}
