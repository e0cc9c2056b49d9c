package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
)

// This file lets edits treat a bundle, a set and a cluster alike.

func title(o metav1.Object) string {
	switch o.(type) {
	case *v1alpha1.BundleSet:
		return printable.Line("set " + o.GetName())
	case *v1alpha1.Cluster:
		return printable.Line("cluster " + o.GetName())
	}
	return printable.Line("bundle " + o.GetNamespace() + "/" + o.GetName())
}

// sideLabel names a side of a diff.
func sideLabel(o metav1.Object) string {
	if o.GetName() == "" {
		return "nothing"
	}
	switch o := o.(type) {
	case *v1alpha1.BundleSet:
		return fmt.Sprintf("%s revision %d", title(o), o.Status.Revision)
	case *v1alpha1.Cluster:
		return title(o)
	}
	label := fmt.Sprintf("%s/%s version %d", o.GetNamespace(), o.GetName(), o.GetGeneration())
	if o.GetDeletionTimestamp() != nil {
		label += ", a delete"
	}
	return label
}

// workOf returns a bundle, or a set's template as one without versions. For a cluster it is empty.
func workOf(o metav1.Object) *workv1.ManifestWork {
	switch o := o.(type) {
	case *workv1.ManifestWork:
		return o
	case *v1alpha1.BundleSet:
		return &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Labels: o.Spec.Template.Metadata.Labels}, Spec: o.Spec.Template.Spec}
	}
	return &workv1.ManifestWork{}
}

// valuesOf returns a cluster's values, or a set's defaults.
func valuesOf(o metav1.Object) v1alpha1.Values {
	switch o := o.(type) {
	case *v1alpha1.BundleSet:
		return o.Spec.Template.Defaults
	case *v1alpha1.Cluster:
		return o.Spec.Values
	}
	return nil
}

// sameValues takes those that the hub has spelt.
func sameValues(a, b v1alpha1.Values) bool {
	return maps.EqualFunc(a, b, func(a, b json.RawMessage) bool { return bytes.Equal(a, b) })
}

// settings are what a diff shows of a set or a cluster, beside a template.
type settings struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	v1alpha1.BundleSetSpec
	// Template hides that of the spec.
	Template *struct{}       `json:"template,omitempty"`
	Defaults v1alpha1.Values `json:"defaults,omitempty"`
	Values   v1alpha1.Values `json:"values,omitempty"`
}

// settingsOf returns nil for a bundle, and for what does not exist. Its values pass through hide.
func settingsOf(o metav1.Object, hide func(v1alpha1.Values) v1alpha1.Values) ([]byte, error) {
	s := settings{Labels: o.GetLabels(), Annotations: maps.Clone(o.GetAnnotations())}
	delete(s.Annotations, corev1.LastAppliedConfigAnnotation) // It repeats the rest, Secrets included.
	switch o := o.(type) {
	case *v1alpha1.BundleSet:
		s.BundleSetSpec, s.Defaults = o.Spec, hide(o.Spec.Template.Defaults)
	case *v1alpha1.Cluster:
		s.Values = hide(o.Spec.Values)
	}
	if _, isBundle := o.(*workv1.ManifestWork); isBundle || o.GetName() == "" {
		return nil, nil
	}
	return json.Marshal(s)
}
