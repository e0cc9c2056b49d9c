package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// content is what an operator writes: ConfigMaps by name, of which some are orphaned.
type content struct {
	objects map[string]int
	orphans []string
}

type configMap struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]string `json:"data"`
}

func identify(name string) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Resource: "configmaps", Namespace: "app", Name: name}
}

func (c content) work() (work workv1.ManifestWorkSpec) {
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		raw, _ := json.Marshal(configMap{
			metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, metav1.ObjectMeta{Namespace: "app", Name: name},
			map[string]string{"value": strconv.Itoa(c.objects[name])},
		})
		work.Workload.Manifests = append(work.Workload.Manifests, workv1.Manifest{RawExtension: runtime.RawExtension{Raw: raw}})
	}
	if len(c.orphans) > 0 {
		rules := &workv1.SelectivelyOrphan{}
		for _, name := range c.orphans {
			rules.OrphaningRules = append(rules.OrphaningRules, workv1.OrphaningRule(identify(name)))
		}
		work.DeleteOption = &workv1.DeleteOption{PropagationPolicy: workv1.DeletePropagationPolicyTypeSelectivelyOrphan, SelectivelyOrphan: rules}
	}
	return work
}

func objectsOf(work workv1.ManifestWorkSpec) map[string]int {
	objects := map[string]int{}
	for _, m := range work.Workload.Manifests {
		var object configMap
		_ = json.Unmarshal(m.Raw, &object)
		objects[object.Name], _ = strconv.Atoi(object.Data["value"])
	}
	return objects
}

// spoke is a cluster, with the ownership rules of the apply engine.
type spoke struct {
	// records has what is applied, by bundle name.
	records map[string]*record
	// witness is told of each step before it is taken.
	witness witness
}

type witness interface {
	acting(bundle.Spec)
	removing(spec bundle.Spec, object string)
}

type record struct {
	header  bundle.Header
	objects map[string]int
	owned   []string
	// health changes by itself, as Pods come and go.
	health int
}

func (s *spoke) apply(spec bundle.Spec) {
	s.witness.acting(spec)
	r := s.records[spec.Name]
	if r == nil {
		r = &record{}
		s.records[spec.Name] = r
	}
	r.header, r.objects = spec.Header, objectsOf(spec.Work)
	s.release(spec, r)
	for _, name := range slices.Sorted(maps.Keys(r.objects)) {
		if !bundle.Protects(spec.Work, identify(name)) {
			r.owned = append(r.owned, name)
		}
	}
}

func (s *spoke) disown(spec bundle.Spec) {
	if r := s.records[spec.Name]; r != nil {
		r.owned = slices.DeleteFunc(r.owned, func(name string) bool { return bundle.Protects(spec.Work, identify(name)) })
	}
}

func (s *spoke) delete(spec bundle.Spec) {
	s.witness.acting(spec)
	if r := s.records[spec.Name]; r != nil {
		r.objects = nil
		s.release(spec, r)
		delete(s.records, spec.Name)
	}
}

func (s *spoke) release(spec bundle.Spec, r *record) {
	for _, name := range r.owned {
		if _, wanted := r.objects[name]; !wanted && !bundle.Protects(spec.Work, identify(name)) {
			s.witness.removing(spec, name)
		}
	}
	r.owned = nil
}

func condition(conditionType string, version int32, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Simulated", Message: message, ObservedGeneration: int64(version)}
}

func (r *record) status() workv1.ManifestWorkStatus {
	return workv1.ManifestWorkStatus{Conditions: []metav1.Condition{
		condition(workv1.WorkApplied, r.header.Version, ""), condition(workv1.WorkAvailable, r.header.Version, strconv.Itoa(r.health)),
	}}
}

func deletedStatus(h bundle.Header) bundle.Status {
	return bundle.Status{Header: h, Work: workv1.ManifestWorkStatus{Conditions: []metav1.Condition{condition(bundle.ConditionDeleted, h.Version, "")}}}
}
