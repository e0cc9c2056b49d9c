package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	firstRetry  = 100 * time.Millisecond
	readTimeout = time.Minute
	// pageSize bounds what a list holds in memory, however many objects nobody tracks.
	pageSize = 200
)

// Get returns a tracked object, or nil if it does not exist. The caller must not
// change it. Only the first call makes a request: a watch that was already
// running has nothing to say about an object until it changes. After an error,
// the owners are told when to try again.
func (w *Watcher[Owner]) Get(ctx context.Context, ref Ref) (*unstructured.Unstructured, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := w.namespace(ref.GroupVersionResource, ref.Namespace).objects[ref.Name]
	if object == nil {
		return nil, fmt.Errorf("%s is not tracked", ref)
	}
	if err := w.readOnce(&object.interest, func() error { return w.readObject(ctx, ref, object) }); err != nil {
		return nil, err
	}
	return object.live.object(), nil
}

// Last returns the final state of a tracked object that has gone, if the watcher saw it.
func (w *Watcher[Owner]) Last(ref Ref) *unstructured.Unstructured {
	w.mu.Lock()
	defer w.mu.Unlock()
	if object := w.namespace(ref.GroupVersionResource, ref.Namespace).objects[ref.Name]; object != nil {
		return object.last.object()
	}
	return nil
}

// List is [Watcher.Get] for a selection. The objects are sorted by name, and lack their managedFields.
func (w *Watcher[Owner]) List(ctx context.Context, s Selection) ([]*unstructured.Unstructured, error) {
	if _, err := labels.Parse(s.Labels); err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	selection := w.namespace(s.GroupVersionResource, s.Namespace).selections[s.Labels]
	if selection == nil {
		return nil, fmt.Errorf("%s with labels %q in %s are not selected", s.GroupResource(), s.Labels, s.Namespace)
	}
	if err := w.readOnce(&selection.interest, func() error { return w.readSelection(ctx, s, selection) }); err != nil {
		return nil, err
	}
	var members []*unstructured.Unstructured
	for _, name := range slices.Sorted(maps.Keys(selection.members)) {
		members = append(members, selection.members[name].object())
	}
	return members, nil
}

// Observe tells the watcher of a state that the caller has just written or read, so
// that Get does not lag behind it. The caller must not change the object afterwards.
func (w *Watcher[Owner]) Observe(ref Ref, live *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	object := w.namespace(ref.GroupVersionResource, ref.Namespace).objects[ref.Name]
	if object == nil {
		return
	}
	if object.see(object.live.update(live), live.GetResourceVersion(), w.now()) && object.read {
		w.notify(&object.interest)
	}
	w.noteServed(ref)
}

// takeRead takes nil for a 404, and reports whether an earlier read is now out of date.
func (w *Watcher[Owner]) takeRead(ref Ref, object *trackedObject[Owner], live *unstructured.Unstructured, began moment) (changed bool) {
	version := ""
	if live != nil {
		version = live.GetResourceVersion()
		w.noteServed(ref)
	}
	wasRead := object.read
	return object.take(object.live.update(live), version, began, w.now()) && wasRead
}

// noteServed ends the pause of a feed that waits for the object's CRD.
func (w *Watcher[Owner]) noteServed(ref Ref) {
	if r := w.resources[ref.GroupVersionResource]; r != nil {
		if f := cmp.Or(r.feeds[ref.Namespace], r.feeds[metav1.NamespaceAll]); f != nil {
			signal(f.served)
		}
	}
}

// readOnce is called with the lock, and gives it up for the request.
func (w *Watcher[Owner]) readOnce(i *interest[Owner], read func() error) error {
	if i.read {
		return i.err
	}
	w.mu.Unlock()
	err := read()
	w.mu.Lock()
	if err != nil && i.retry == nil {
		i.retryAfter = min(max(2*i.retryAfter, firstRetry), w.options.PollEvery)
		i.retry = time.AfterFunc(i.retryAfter, func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if i.retry = nil; !w.stopped {
				w.notify(i)
			}
		})
	}
	return err
}

func (w *Watcher[Owner]) readObject(ctx context.Context, ref Ref, object *trackedObject[Owner]) error {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	began := w.begin()
	live, err := w.client.For(ref).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.takeRead(ref, object, live, began) {
		w.notify(&object.interest)
	}
	return nil
}

func (w *Watcher[Owner]) readSelection(ctx context.Context, s Selection, selection *trackedSelection[Owner]) error {
	w.mu.Lock()
	began, endList := w.now(), selection.beginList()
	w.mu.Unlock()

	members := map[string]*stored{}
	version, err := w.client.list(ctx, Ref{s.GroupVersionResource, s.Namespace, ""}, s.Labels, func(page []unstructured.Unstructured) {
		for i := range page {
			members[page[i].GetName()] = storeWithoutManagedFields(&page[i])
		}
	})
	if apierrors.IsNotFound(err) {
		err = nil
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if wasRead := selection.read; err == nil && selection.take(members, version, began, w.now()) && wasRead {
		w.notify(&selection.interest)
	}
	endList()
	return err
}

// list visits the pages of one consistent list, and returns its resource version.
func (c *Client) list(ctx context.Context, scope Ref, selector string, visit func([]unstructured.Unstructured)) (version string, _ error) {
	for options := (metav1.ListOptions{LabelSelector: selector, Limit: pageSize}); ; {
		pageCtx, cancel := context.WithTimeout(ctx, readTimeout)
		page, err := c.For(scope).List(pageCtx, options)
		if cancel(); err != nil {
			return "", err
		}
		visit(page.Items)
		version = cmp.Or(version, page.GetResourceVersion())
		if options.Continue = page.GetContinue(); options.Continue == "" {
			return version, nil
		}
	}
}
