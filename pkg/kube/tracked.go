package kube

import (
	"slices"
	"time"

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
	owners        []Owner
	packer        *packer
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

// release reports whether that was the last owner.
func (i *interest[Owner]) release(owner Owner) (isLast bool) {
	i.owners = slices.DeleteFunc(i.owners, func(other Owner) bool { return other == owner })
	return len(i.owners) == 0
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
	live, last *stored
	version    string
}

// see takes a state unless a newer one is known, and reports whether that may be news.
func (t *trackedObject[Owner]) see(live *stored, version string, now moment) (changed bool) {
	if isOlder(version, t.version) {
		return false
	}
	changed = t.learn(now) || !t.read || !live.isSame(t.live)
	if live != nil {
		t.last = nil
	} else if t.live != nil {
		t.last = t.live
	}
	if !live.isSame(t.live) || t.version == "" { // The echo of a write would only have to be decoded again.
		t.live = t.packer.pack(live)
	}
	t.version = version
	return changed
}

// take is see for the answer to a request that began at some moment. A 404 has no version.
func (t *trackedObject[Owner]) take(live *stored, version string, began, now moment) (changed bool) {
	if t.learnt < began {
		t.version = ""
	}
	if version != "" || t.version == "" {
		changed = t.see(live, version, now)
	}
	t.read = t.read || t.since < began
	return changed
}
