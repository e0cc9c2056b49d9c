package apply

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/pkg/kube"
)

// newCRDFor is how long the server takes a CRD for new, and some more.
const newCRDFor = 6 * time.Second

//go:embed crd.yaml
var recordCRD []byte

// Prepare installs the AppliedManifestWork CRD if the cluster lacks it, and returns once
// records can be read. Where the CRD exists, it needs no right to read or change it.
func (e *Engine) Prepare(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	e.crdMet.Store(new(time.Now())) // It may have come with the agent's own manifests.
	if served, err := e.recordsServed(ctx); served || err != nil {
		return err
	}
	return e.installCRD(ctx)
}

func (e *Engine) isCRDNew() bool {
	met := e.crdMet.Load()
	return met == nil || time.Since(*met) < newCRDFor
}

func (e *Engine) recordsServed(ctx context.Context) (bool, error) {
	_, err := e.client.For(kube.Ref{GroupVersionResource: recordResource}).List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil && !apierrors.IsNotFound(err) {
		return false, fmt.Errorf("list AppliedManifestWorks: %w", err)
	}
	return err == nil, nil
}

func (e *Engine) installCRD(ctx context.Context) error {
	crd := &unstructured.Unstructured{}
	if err := yaml.Unmarshal(recordCRD, crd); err != nil {
		return err
	}
	ref := kube.Ref{GroupVersionResource: crd.GroupVersionKind().GroupVersion().WithResource("customresourcedefinitions")}
	_, err := e.client.For(ref).Create(ctx, crd, metav1.CreateOptions{FieldManager: workv1.DefaultFieldManager})
	if err == nil || apierrors.IsAlreadyExists(err) {
		// There is nothing to watch: the server serves a CRD some time after it calls it established.
		err = wait.PollUntilContextTimeout(ctx, crdCheckEvery, objectTimeout, true, e.recordsServed)
	}
	if err != nil {
		return fmt.Errorf("install the AppliedManifestWork CRD: %w", err)
	}
	e.crdMet.Store(new(time.Now()))
	return nil
}
