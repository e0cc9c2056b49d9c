package kube

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// This file reconciles what reads, lists and watch events say, in whatever order they come.
// The watcher's lock guards all of it.

// moment orders what happens in a watcher. A read that began after a state was learnt
// overrules it whatever their resource versions, which go back when etcd is restored.
type moment uint64

// isOlder takes versions that cannot be compared in the order that they come.
func isOlder(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

// interest is what an object and a selection have in common.
type interest[Owner comparable] struct {
	owners        map[Owner]bool
	since, learnt moment
	// read means that it was read, or polled, once since it has been tracked. Until then
	// its state may be older than what its owner has written.
	read bool
	// err says why the state is no longer known.
	err error

	// retry is the timer that follows a first read that failed.
	retry      *time.Timer
	retryAfter time.Duration
}

// fail keeps the first error, so that an outage is one change however its messages vary.
func (i *interest[Owner]) fail(err error) (changed bool) {
	if changed = i.err == nil; changed {
		i.read, i.err = true, err
	}
	return changed
}

func (i *interest[Owner]) learn(now moment) (recovered bool) {
	recovered = i.err != nil
	i.learnt, i.err = now, nil
	return recovered
}

type trackedObject[Owner comparable] struct {
	interest[Owner]
	// live is nil if the object did not exist at version. Then last may have its final state.
	live, last *unstructured.Unstructured
	version    string
}

// see takes a state unless a newer one is known, and reports whether that may be news.
func (t *trackedObject[Owner]) see(live *unstructured.Unstructured, version string, now moment) (changed bool) {
	if isOlder(version, t.version) {
		return false
	}
	changed = t.learn(now) || !t.read || (live == nil) != (t.live == nil) || (live != nil && live.GetResourceVersion() != t.live.GetResourceVersion())
	if live != nil {
		t.last = nil
	} else if t.live != nil {
		t.last = t.live
	}
	t.live, t.version = live, version
	return changed
}

// take is see for the answer to a request that began at some moment. A 404 has no version.
func (t *trackedObject[Owner]) take(live *unstructured.Unstructured, version string, began, now moment) (changed bool) {
	if t.learnt < began {
		t.version = ""
	}
	if version != "" || t.version == "" {
		changed = t.see(live, version, now)
	}
	t.read = t.read || t.since < began
	return changed
}

// objectEvent is a change that a watch reported.
type objectEvent struct {
	object *unstructured.Unstructured
	labels labels.Set
	gone   bool
}

type trackedSelection[Owner comparable] struct {
	interest[Owner]
	selector labels.Selector
	members  map[string]*unstructured.Unstructured
	// version is that of the last list, which has every event up to it.
	version string
	// during has the events since a list of this selection alone began, which it may lack.
	during  []objectEvent
	listing int
}

func (t *trackedSelection[Owner]) see(e objectEvent, now moment) (changed bool) {
	if t.listing > 0 {
		t.during = append(t.during, e)
	}
	return t.apply(e, now)
}

func (t *trackedSelection[Owner]) apply(e objectEvent, now moment) (changed bool) {
	name, belongs := e.object.GetName(), !e.gone && t.selector.Matches(e.labels)
	known := t.members[name]
	if known == nil && !belongs {
		return false
	}
	version := e.object.GetResourceVersion()
	if isOlder(version, t.version) || (known != nil && isOlder(version, known.GetResourceVersion())) {
		return false
	}
	if t.learnt = now; belongs {
		t.members[name] = withoutManagedFields(e.object)
	} else {
		delete(t.members, name)
	}
	return true
}

// take replaces the members with those of a list that began at some moment.
func (t *trackedSelection[Owner]) take(members map[string]*unstructured.Unstructured, version string, began, now moment) (changed bool) {
	if t.learnt < began || !isOlder(version, t.version) {
		before := t.members
		t.members, t.version = members, version
		for _, e := range t.during {
			t.apply(e, now)
		}
		changed = t.learn(now) || !maps.EqualFunc(before, members, func(a, b *unstructured.Unstructured) bool {
			return a.GetResourceVersion() == b.GetResourceVersion()
		})
	}
	t.read = t.read || t.since < began
	return changed
}

// withoutManagedFields about halves a Pod. It shares the rest with the original.
func withoutManagedFields(object *unstructured.Unstructured) *unstructured.Unstructured {
	content := maps.Clone(object.Object)
	if metadata, ok := content["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		delete(metadata, "managedFields")
		content["metadata"] = metadata
	}
	return &unstructured.Unstructured{Object: content}
}
