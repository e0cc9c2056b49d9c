package fleet

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/lru"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/kinds"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// phase is how far the Pods of a changed workload have got. Each is a status of its own.
type phase int

const (
	// written: the workload's controller has not seen the change.
	written phase = iota
	starting
	ready
)

// maxPods keeps a huge replica count cheap. A status names no more than this either.
const maxPods = 16

var errRefused = errors.New("the simulated API server refuses this manifest")

// release is one version of a bundle on a cluster.
type release struct {
	spec    bundle.Spec
	objects []object
	// reviewing keeps an older outcome from overwriting a newer one.
	reviewing sync.Mutex

	// The cluster's lock guards these.
	outcome Outcome
	phase   phase
	// waiting means that a timer will take the next step.
	waiting bool
}

type object struct {
	meta workv1.ManifestResourceMeta
	live *unstructured.Unstructured
	// hash stands in for that of a workload's Pod template.
	hash string
	// changed is for a workload that has to start new Pods, and target for an object that shows a bad outcome.
	changed, target bool
}

func (o object) isWorkload() bool {
	return o.meta.Group == "apps" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, o.meta.Kind)
}

// newRelease takes the release that it replaces, or nil.
func newRelease(spec bundle.Spec, before *release) *release {
	r := &release{spec: spec, phase: ready}
	if spec.IsDelete() {
		return r
	}
	for i, m := range spec.Work.Workload.Manifests {
		live, err := parse(m)
		if err != nil { // The inbox leaves such a manifest to fail alone.
			r.objects = append(r.objects, object{meta: workv1.ManifestResourceMeta{Ordinal: int32(i)}})
			continue
		}
		kind := live.GroupVersionKind()
		o := object{live: live, meta: workv1.ManifestResourceMeta{
			Ordinal: int32(i), Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
			Resource: kinds.Catalog{}.Lookup(kind.GroupKind()).Resource, Namespace: live.GetNamespace(), Name: live.GetName(),
		}}
		if o.target = o.isWorkload(); o.target {
			o.hash = fmt.Sprintf("%010d", crc32.ChecksumIEEE(m.Raw))
			if o.changed = !before.runs(m); o.changed {
				r.phase = written
			}
		}
		r.objects = append(r.objects, o)
	}
	if len(r.objects) > 0 && !slices.ContainsFunc(r.objects, object.isWorkload) {
		r.objects[len(r.objects)-1].target = true
	}
	return r
}

// parsed spares each cluster the manifests that all of them get.
var parsed = lru.New(256)

// parse returns an object of which only the top level is the caller's own.
func parse(m workv1.Manifest) (*unstructured.Unstructured, error) {
	fields, known := parsed.Get(string(m.Raw))
	if !known {
		object, err := bundle.ParseManifest(m)
		if err != nil {
			return nil, err
		}
		fields = object.Object
		parsed.Add(string(m.Raw), fields)
	}
	return &unstructured.Unstructured{Object: maps.Clone(fields.(map[string]any))}, nil
}

// runs reports whether a manifest is in place and healthy.
func (r *release) runs(m workv1.Manifest) bool {
	return r != nil && r.phase == ready && r.outcome == Healthy &&
		slices.ContainsFunc(r.spec.Work.Workload.Manifests, func(held workv1.Manifest) bool { return bytes.Equal(held.Raw, m.Raw) })
}

// advance reports whether a timer must be set for the next step.
func (r *release) advance(outcome Outcome, steps phase) (setTimer bool) {
	r.outcome, r.phase = outcome, min(r.phase+steps, ready)
	r.waiting = r.waiting && steps == 0
	setTimer = !r.waiting && r.phase < ready && outcome != ApplyFailed
	r.waiting = r.waiting || setTimer
	return setTimer
}

func (r *release) status(previous workv1.ManifestWorkStatus) workv1.ManifestWorkStatus {
	if r.spec.IsDelete() {
		deleted := statussync.Deleted(previous, time.Now())
		deleted.Conditions[0].ObservedGeneration = int64(r.spec.Version)
		return deleted
	}
	objects := make([]statussync.Object, len(r.objects))
	for i, o := range r.objects {
		objects[i] = statussync.Object{Meta: o.meta, Live: o.live, Reading: &statussync.Reading{Health: r.healthOf(o)}}
		if o.live == nil || (o.target && r.outcome == ApplyFailed) {
			objects[i] = statussync.Object{Meta: o.meta, ApplyErr: errRefused}
		}
	}
	return statussync.Build(statussync.Input{Spec: r.spec, Objects: objects, Previous: previous, Now: time.Now()})
}

// healthOf uses the words of kstatus, which judges a real object.
func (r *release) healthOf(o object) statussync.Health {
	switch {
	case o.isWorkload():
		return r.workloadHealth(o)
	case o.target && r.outcome == Unhealthy:
		return statussync.Health{Status: statussync.InProgress, Message: "The simulated object does not become ready"}
	}
	return statussync.Health{Status: statussync.Current, Message: "Resource is current"}
}

// workloadHealth also writes the workload's status, for feedback and condition rules.
func (r *release) workloadHealth(o object) statussync.Health {
	replicas, found, _ := unstructured.NestedInt64(o.live.Object, "spec", "replicas")
	if !found {
		replicas = 1
	}
	available := int64(0)
	workload := statussync.Health{Status: statussync.InProgress, Message: fmt.Sprintf("Available: 0/%d", replicas)}
	pod := statussync.Health{Status: statussync.InProgress, Message: "Pod is in the Pending phase"}
	switch {
	case o.changed && r.phase == written:
		workload.Message = fmt.Sprintf("%s generation is %d, but latest observed generation is %d", o.meta.Kind, r.spec.Version, r.spec.Version-1)
	case o.changed && r.phase == starting:
		pod.Cause = "ContainerCreating"
	case r.outcome == Unhealthy:
		workload.Cause, pod.Cause = "the simulated Pods do not start", "ImagePullBackOff"
	default:
		available = replicas
		workload = statussync.Health{Status: statussync.Current, Message: fmt.Sprintf("%s is available. Replicas: %d", o.meta.Kind, replicas)}
		pod = statussync.Health{Status: statussync.Current, Message: "Pod is Ready"}
	}
	o.live.Object["status"] = map[string]any{"replicas": replicas, "updatedReplicas": replicas, "readyReplicas": available, "availableReplicas": available}

	owner := o.meta.Name + "-" + o.hash
	for i := range min(replicas, maxPods) {
		pod.Object = named("Pod", fmt.Sprintf("%s-%05d", owner, i))
		workload.Generated = append(workload.Generated, pod)
	}
	if o.meta.Kind == "Deployment" {
		workload.Generated = []statussync.Health{{
			Status: workload.Status, Message: fmt.Sprintf("Available: %d/%d", available, replicas), Object: named("ReplicaSet", owner), Generated: workload.Generated,
		}}
	}
	return workload
}

func named(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetKind(kind)
	object.SetName(name)
	return object
}
