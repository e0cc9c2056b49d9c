package store

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func (s *Set) render(v view, _ int64, brief bool) (metav1.Object, error) {
	return v.renderSet(s, brief)
}

func (v view) renderSet(s *Set, brief bool) (*v1alpha1.BundleSet, error) {
	m, err := v.objectMeta(s.abridged(brief))
	if m.Generation = s.Generation; s.Deleting {
		m.DeletionTimestamp = new(metav1.NewTime(s.Since))
	}
	shown := &v1alpha1.BundleSet{
		ObjectMeta: m, Spec: v1alpha1.BundleSetSpec{ClusterSelector: s.Selector, Rollout: s.Rollout, MaxRemoval: s.MaxRemoval},
		Status: v1alpha1.BundleSetStatus{
			Revision: s.Target.Revision, StableRevision: s.Stable.Revision, UndoneRevision: s.Undone,
			Phase: s.Phase(), Conditions: s.conditions(), Progress: s.Progress,
		},
	}
	shown.SetGroupVersionKind(v1alpha1.SetKind)
	if err == nil && !brief {
		_, shown.Spec.Template, err = v.shownTemplate(s.Target.Template)
	}
	return shown, err
}

func (s *Set) conditions() []metav1.Condition {
	n, isSeen := s.Progress.Clusters, s.Progress.ObservedGeneration == s.Generation
	message := s.Progress.Message
	if !isSeen {
		message = "the hub has not looked at the last edit yet"
	}
	of := func(conditionType string, holds bool, message string) metav1.Condition {
		c := condition(conditionType, metav1.ConditionFalse, string(s.Phase()), message, s.Since)
		if c.ObservedGeneration = s.Generation; holds {
			c.Status = metav1.ConditionTrue
		}
		return c
	}
	return []metav1.Condition{
		of(v1alpha1.SetComplete, s.Complete, message),
		of(v1alpha1.SetHalted, s.Halt != "", s.Halt),
		of(v1alpha1.SetHealthy, s.Complete && isSeen && n.Healthy > 0 && n.Healthy+n.Offline == n.Total, message),
	}
}

// Preview returns the bundle that a cluster gets from a set's template, and whether the set selects it. The set need not be stored.
func (s *Store) Preview(ctx context.Context, set *v1alpha1.BundleSet, clusterName string) (_ *workv1.ManifestWork, selected bool, _ error) {
	d, err := s.newSetDraft(set)
	if err != nil {
		return nil, false, err
	}
	work, err := read(ctx, s, func(v view) (*workv1.ManifestWork, error) {
		c, err := v.existingCluster(clusterName, Preconditions{})
		if err != nil {
			return nil, err
		}
		site, err := v.site(c)
		if err != nil {
			return nil, err
		}
		f := v.key.fit(d.template, Origin{}, site)
		if selected = c.isSelectedBy(SelectorOf(d.policy.Selector)); f.misfit != nil {
			return nil, invalidObject(v1alpha1.SetKind, set.Name, field.ErrorList{field.Invalid(templatePath, field.OmitValueType{}, fmt.Sprintf("on cluster %s, %s", c.Name, f.misfit))})
		}
		r := f.revision(set.Name)
		work := &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: c.Name, Name: set.Name, Labels: r.Labels}, Spec: r.Options}
		work.SetGroupVersionKind(v1alpha1.BundleKind)
		work.Spec.Workload = d.spec.Workload
		return work, fillManifests(work.Spec.Workload.Manifests, f.bindings)
	})
	return work, selected, err
}
