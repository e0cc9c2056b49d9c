package apply

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/pkg/kube"
)

// A server takes up a CRD some time after it has stored it, and has nothing to watch for that.
const (
	crdCheckEvery = 25 * time.Millisecond
	// servedWithin allows for the 5 s that a cluster with several API servers waits.
	servedWithin = 15 * time.Second
	// schemaWithin is how long an object's refusal may be due to the schema before.
	schemaWithin = 5 * time.Second
)

var crdKind = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}

// definitions returns the bundle's CRDs by the kind that they define.
func (p *pass) definitions() map[schema.GroupKind]*target {
	crds := map[schema.GroupKind]*target{}
	for _, t := range p.targets {
		if t.manifest != nil && kindOf(t.manifest) == crdKind {
			group, _, _ := unstructured.NestedString(t.manifest.Object, "spec", "group")
			kind, _, _ := unstructured.NestedString(t.manifest.Object, "spec", "names", "kind")
			crds[schema.GroupKind{Group: group, Kind: kind}] = t
		}
	}
	return crds
}

// splitByDefinition returns the targets to apply first, in order, and those whose CRD is in the bundle.
func (p *pass) splitByDefinition() (known, custom []*target) {
	crds := p.definitions()
	for _, t := range p.targets {
		if t.manifest != nil && crds[kindOf(t.manifest)] != nil {
			custom = append(custom, t)
		} else {
			known = append(known, t)
		}
	}
	return inApplyOrder(known), custom
}

// applyCustom applies objects whose CRD is in the bundle, and waits for one that this pass has written.
func (p *pass) applyCustom(ctx context.Context, targets []*target) {
	if len(targets) == 0 {
		return
	}
	crds := p.definitions()
	isFresh := func(t *target) bool {
		return slices.Contains([]Action{Created, Updated, Recreated}, crds[kindOf(t.manifest)].Action)
	}
	for _, t := range targets {
		if isFresh(t) {
			p.client.Forget(t.manifest.GroupVersionKind().GroupVersion())
			p.schemas.forget(t.manifest.GroupVersionKind().GroupVersion())
		}
	}
	deadline := time.Now().Add(servedWithin)
	for _, t := range targets {
		repeat(ctx, deadline, func() bool {
			p.place(ctx, t)
			return isFresh(t) && errors.Is(t.Err, kube.ErrNotServed) && serves(crds[kindOf(t.manifest)].Live, t.Meta.Version)
		})
	}

	targets = inApplyOrder(targets)
	defer passOn(p.announce(targets), targets)
	err := p.record.intend(ctx, targets)
	deadline = time.Now().Add(schemaWithin)
	for _, t := range targets {
		if err != nil {
			t.fail(err)
			continue
		}
		repeat(ctx, deadline, func() bool {
			p.applyTarget(ctx, t)
			return isFresh(t) && t.resolved() &&
				(apierrors.IsBadRequest(t.Err) || apierrors.IsInvalid(t.Err) || apierrors.IsNotFound(t.Err) || apierrors.IsInternalError(t.Err))
		})
	}
}

func serves(crd *unstructured.Unstructured, version string) bool {
	versions, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	return slices.ContainsFunc(mapsIn(versions), func(v map[string]any) bool { return v["name"] == version && v["served"] == true })
}

// repeat calls attempt at least once, and again while it asks for that and there is time.
func repeat(ctx context.Context, deadline time.Time, attempt func() (again bool)) {
	for pause := (wait.Backoff{Duration: crdCheckEvery, Factor: 2, Steps: 4}); attempt() && time.Now().Before(deadline); {
		select {
		case <-time.After(pause.Step()):
		case <-ctx.Done():
			return
		}
	}
}
