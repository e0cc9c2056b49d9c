package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Set is a BundleSet that is ready for the hub.
type Set struct {
	*v1alpha1.BundleSet
	Source
}

// IsPartial is true of a set from --selector, which says nothing of its rollout, its guard or its defaults.
func (s Set) IsPartial() bool { return s.isTemplate }

// Cluster is one that is ready for the hub.
type Cluster struct {
	*v1alpha1.Cluster
	Source
}

// isOwn is as loose as isWork. Other projects have a kind Cluster too.
func (d document) isOwn() bool {
	return strings.Contains(strings.ToLower(d.GetAPIVersion()), "spokewire") || (d.isSet() && d.has("spec", "template", "spec", "workload"))
}

func (d document) isSet() bool {
	return strings.EqualFold(d.GetKind(), v1alpha1.SetKind.Kind) || d.has("spec", "clusterSelector")
}

func (o Options) setOf(b Bundle) Set {
	set := &v1alpha1.BundleSet{ObjectMeta: metav1.ObjectMeta{Name: b.Name, Annotations: b.Annotations}}
	set.SetGroupVersionKind(v1alpha1.SetKind)
	set.Spec.ClusterSelector = o.Selector
	set.Spec.Template = v1alpha1.Template{Metadata: v1alpha1.TemplateMetadata{Labels: b.Labels}, Spec: b.Spec}
	b.title, b.isTemplate = "set "+b.Name, true
	return Set{set, b.Source}
}

func (o Options) decodeSet(d document) (Set, error) {
	set := Set{&v1alpha1.BundleSet{}, Source{object: d.place}}
	if err := errors.Join(d.checkValues("spec", "template", "defaults"), d.checkSettings()); err != nil {
		return set, err
	}
	return set, d.decode(v1alpha1.SetKind, o.Name, set.BundleSet)
}

func decodeCluster(d document) (Cluster, error) {
	cluster := Cluster{&v1alpha1.Cluster{}, Source{object: d.place}}
	if name, _, _ := unstructured.NestedFieldNoCopy(d.Object, "metadata", "name"); name == nil || name == "" {
		return cluster, fmt.Errorf("%s: no name: set metadata.name", d.of("metadata"))
	} else if err := d.checkValues("spec", "values"); err != nil {
		return cluster, err
	}
	return cluster, d.decode(v1alpha1.GroupVersion.WithKind("Cluster"), "", cluster.Cluster)
}

// checkSettings covers the fields whose types decode themselves, and so fail without a place.
// It also refuses a selector that was left blank, which would select every cluster.
func (d document) checkSettings() error {
	const share, duration = "a whole number, or a percentage such as 25%", v1alpha1.DurationForm
	var faults []error
	check := func(parent any, path, key, advice string, into json.Unmarshaler) {
		fields, _ := parent.(map[string]any)
		if text, _ := json.Marshal(fields[key]); fields[key] != nil && into.UnmarshalJSON(text) != nil {
			faults = append(faults, fmt.Errorf("%s: %s.%s must be %s", d.of(path+"."+key), path, key, advice))
		}
	}
	checkSelector := func(parent any, path, key string) {
		fields, _ := parent.(map[string]any)
		if selector, _ := fields[key].(map[string]any); len(selector) > 0 && selector["matchLabels"] == nil && selector["matchExpressions"] == nil {
			for _, blank := range []string{"matchLabels", "matchExpressions"} {
				if _, written := selector[blank]; written {
					faults = append(faults, fmt.Errorf("%s: %s has nothing under it; check the indentation, or for every cluster write %s: {}", d.of(path+"."+key+"."+blank), blank, key))
				}
			}
		}
	}
	checkGates := func(gates any, path string) {
		check(gates, path, "maxConcurrency", share, &intstr.IntOrString{})
		check(gates, path, "maxFailures", share, &intstr.IntOrString{})
		check(gates, path, "soak", duration, &metav1.Duration{})
		check(gates, path, "progressDeadline", duration, &metav1.Duration{})
	}
	check(d.Object["spec"], "spec", "maxRemoval", share, &intstr.IntOrString{})
	checkSelector(d.Object["spec"], "spec", "clusterSelector")
	rollout, _, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", "rollout")
	checkGates(rollout, "spec.rollout")
	listed, _, _ := unstructured.NestedFieldNoCopy(d.Object, "spec", "rollout", "stages")
	stages, _ := listed.([]any)
	for i, stage := range stages {
		path := fmt.Sprintf("spec.rollout.stages[%d]", i)
		checkGates(stage, path)
		checkSelector(stage, path, "selector")
	}
	return errors.Join(faults...)
}
