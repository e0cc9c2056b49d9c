package kube

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// watchLifetime, with up to as much again as jitter, is when the server is asked to end a watch.
	watchLifetime = 5 * time.Minute
	// A watch that ends within shortWatch, and has brought nothing, has failed. A busy server ends those that fall behind.
	shortWatch = time.Second
)

// feed keeps what is tracked of one resource, in one namespace or in all, up to date.
// It takes the place of client-go's reflector, which holds a whole list in memory and
// does not tell its store that it cannot watch.
type feed[Owner comparable] struct {
	watcher  *Watcher[Owner]
	resource *watchedResource[Owner]
	scope    Ref
	// optional means that narrower feeds take over if this one is refused.
	optional bool
	stop     context.CancelFunc
	// served has an item when someone has seen an object of the resource.
	served chan struct{}

	// The watcher's lock guards these. While the feed is watching, sighted has each name and label since its list.
	synced, watching bool
	sighted          sightings
	// Only run touches the rest. knownAt is when the feed last had a watch or polled.
	knownAt          time.Time
	watched, polling bool
	events           int
}

func (f *feed[Owner]) run(ctx context.Context) {
	every := f.watcher.options.PollEvery
	first := wait.Backoff{Duration: firstRetry, Factor: 2, Jitter: 1, Cap: every / 2, Steps: math.MaxInt32}
	f.knownAt = time.Now()
	for backoff := first; ctx.Err() == nil; {
		began, asked := time.Now(), f.watcher.begin()
		version, err := f.list(ctx)
		listed := err == nil
		if listed {
			err = f.watch(ctx, version)
		}
		if listed && time.Since(began) > every {
			backoff = first
		}

		overdue := time.Since(f.knownAt) >= every
		// A server that has just restarted refuses everyone until it has read its roles.
		refused := (apierrors.IsForbidden(err) || apierrors.IsMethodNotSupported(err)) && (!f.watched || overdue)
		pause, served := backoff.Step(), (<-chan struct{})(nil)
		switch {
		case ctx.Err() != nil:
		case refused && f.optional:
			f.edit(func() { f.resource.rootRefused = true })
			return
		case apierrors.IsNotFound(err) && !listed:
			f.replace(f.newSnapshot(), "", asked) // Its CRD is gone, or no longer has this version.
			f.noteSynced()
			served = f.served
		case refused || overdue:
			if f.setPolling(err); !listed {
				f.poll(ctx, err)
			}
			if f.noteSynced(); refused {
				pause = every
			}
		}
		select {
		case <-time.After(pause):
		case <-served:
		case <-ctx.Done():
		}
	}
}

func (f *feed[Owner]) noteSynced() {
	f.knownAt = time.Now()
	f.edit(func() { f.synced = true })
}

// edit makes a change that may call for other feeds.
func (f *feed[Owner]) edit(change func()) {
	f.watcher.mu.Lock()
	defer f.watcher.mu.Unlock()
	change()
	signal(f.watcher.reconsider)
}

// setPolling takes nil for a watch that works.
func (f *feed[Owner]) setPolling(cause error) {
	if f.polling == (cause != nil) {
		return
	}
	log := f.watcher.options.Logger.With("resource", f.scope.GroupResource().String(), "namespace", f.scope.Namespace)
	if f.polling = cause != nil; f.polling {
		log.Warn("cannot watch; polling", "every", f.watcher.options.PollEvery, "error", cause)
	} else {
		log.Info("watching again")
	}
}

// watch renews a watch until that fails. Only a list is safe then: the server may have lost or rewound its history.
func (f *feed[Owner]) watch(ctx context.Context, version string) (err error) {
	defer f.edit(func() { f.watching = false })
	for err == nil {
		began, before := time.Now(), f.events
		if version, err = f.watchOnce(ctx, version); err == nil && time.Since(began) < shortWatch && f.events == before {
			err = errors.New("the watch ended at once")
		}
	}
	return err
}

func (f *feed[Owner]) watchOnce(ctx context.Context, version string) (reached string, _ error) {
	lifetime := wait.Jitter(watchLifetime, 1)
	ctx, cancel := context.WithTimeout(ctx, lifetime+readTimeout)
	defer cancel()
	stream, err := f.watcher.client.openWatch(ctx, f.scope, version, lifetime)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	f.watched = true
	f.setPolling(nil)
	f.edit(func() { f.watching = true })
	f.noteSynced()
	defer f.noteSynced()

	for e, err := range eventsIn(stream) {
		if err != nil {
			return "", cmp.Or(ctx.Err(), err)
		}
		if version = e.state.version; e.eventType != watch.Bookmark {
			f.events++
			f.see(e)
		}
	}
	return version, ctx.Err()
}

func (f *feed[Owner]) see(e objectEvent) {
	w := f.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	f.sighted.note(e.namespace, e.name, e.labels)
	namespace, now := w.namespace(f.scope.GroupVersionResource, e.namespace), w.now()
	if object := namespace.objects[e.name]; object != nil {
		live := e.state
		if e.isGone() {
			live = nil
		}
		if object.see(live, e.state.version, now) {
			if e.isGone() {
				object.last = e.state
			}
			w.notify(&object.interest)
		}
	}
	for selection := range namespace.index.concerned(e.name, e.labels) {
		if selection.see(e, now) {
			w.notify(&selection.interest)
		}
	}
}
