package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/manifest"
	"github.com/spokewire/spokewire/internal/printable"
)

// replacement is the editor that takes an object from files.
type replacement[T any] struct {
	target[T]
	title  string
	source manifest.Source
	// over returns the object that is to replace a stored one.
	over func(before *T) (*T, error)
	// unconditional is for an edit that has no need to know which generation it replaces.
	unconditional bool
}

// replaceBundle is unconditional if the edit may prune anything.
func (c *client) replaceBundle(b manifest.Bundle, unconditional bool) editor {
	over := func(before *workv1.ManifestWork) (*workv1.ManifestWork, error) {
		if before.DeletionTimestamp != nil && divergence(before) == nil {
			return nil, fmt.Errorf("%s is being deleted; apply it again when its cluster has confirmed that", title(before))
		}
		work := *b.ManifestWork
		keepOthersMetadata(&work.ObjectMeta, before.ObjectMeta)
		return &work, nil
	}
	return &replacement[workv1.ManifestWork]{c.bundleTarget(b.Namespace, b.Name), title(b.ManifestWork), b.Source, over, unconditional}
}

func (c *client) replaceSet(s manifest.Set, flags *rolloutFlags) *replacement[v1alpha1.BundleSet] {
	over := func(before *v1alpha1.BundleSet) (*v1alpha1.BundleSet, error) {
		if before.DeletionTimestamp != nil {
			return nil, fmt.Errorf("%s is being deleted; apply it again when it has gone", title(before))
		}
		set := *s.BundleSet
		if s.IsPartial() {
			spec, stored := &set.Spec, before.Spec
			spec.Rollout, spec.MaxRemoval, spec.Template.Defaults = stored.Rollout, stored.MaxRemoval, stored.Template.Defaults
			if spec.Template.Metadata.Labels == nil {
				spec.Template.Metadata = stored.Template.Metadata
			}
			set.Labels, set.Annotations = maps.Clone(before.Labels), labels.Merge(before.Annotations, set.Annotations)
			delete(set.Annotations, corev1.LastAppliedConfigAnnotation)
		}
		keepOthersMetadata(&set.ObjectMeta, before.ObjectMeta)
		flags.override(&set.Spec)
		return &set, nil
	}
	return &replacement[v1alpha1.BundleSet]{target: c.setTarget(s.Name), title: title(s.BundleSet), source: s.Source, over: over}
}

func (c *client) replaceCluster(want manifest.Cluster) editor {
	over := func(before *v1alpha1.Cluster) (*v1alpha1.Cluster, error) {
		cluster := *want.Cluster
		cluster.ResourceVersion = before.ResourceVersion // Its labels matter, and make no generation.
		keepOthersMetadata(&cluster.ObjectMeta, before.ObjectMeta)
		return &cluster, nil
	}
	return &replacement[v1alpha1.Cluster]{target[v1alpha1.Cluster]{collection: c.clusters, name: want.Name}, title(want.Cluster), want.Source, over, true}
}

func (r *replacement[T]) write(ctx context.Context, how writeOptions) (*outcome, error) {
	want, err := r.over(r.before)
	if err != nil {
		return nil, err
	}
	before := any(r.before).(metav1.Object)
	request, basis := r.collection(http.MethodPut).Name(r.name), before
	if before.GetName() == "" {
		request = r.collection(http.MethodPost)
	}
	if r.unconditional {
		basis = nil
	}
	if how.dryRun { // A dry run is of whatever is there.
		any(want).(metav1.Object).SetResourceVersion("")
	}
	answer, err := call[T](ctx, how.on(request, basis), want)
	if err != nil {
		return nil, err
	}
	after := any(answer).(metav1.Object)
	return outcomeOf(after, resultOf(before, after)), nil
}

// refusal gives each cause a line that starts with its file.
func (r *replacement[T]) refusal(err error) error {
	refusal, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || refusal.ErrStatus.Details == nil || len(refusal.ErrStatus.Details.Causes) == 0 {
		return fmt.Errorf("%s: %w", r.source.Origin(), err)
	}
	var causes strings.Builder
	for _, cause := range refusal.ErrStatus.Details.Causes {
		causes.WriteString("\n  " + printable.Line(r.source.Locate(cause.Field, cause.Message)))
	}
	return fmt.Errorf("the hub refused %s:%s", r.title, causes.String())
}
