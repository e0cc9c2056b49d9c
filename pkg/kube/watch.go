package kube

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// trackedObject is the newest that is known of one object, from whichever of a
// read, a list or a watch event has the highest resource version.
type trackedObject[Owner comparable] struct {
	owners map[Owner]bool
	// read means that the object was read once since it has been tracked. Until then
	// its state may be older than what its owner has written.
	read bool
	// live is nil if the object did not exist at version.
	live    *unstructured.Unstructured
	version string
}

// see takes a state unless a newer one is known, and reports whether that may be news.
func (t *trackedObject[Owner]) see(live *unstructured.Unstructured, version string) (changed bool) {
	// Versions that cannot be compared are taken in the order that they come.
	if order, err := resourceversion.CompareResourceVersion(version, t.version); err == nil && order < 0 {
		return false
	}
	changed = !t.read || (live == nil) != (t.live == nil) || (live != nil && version != t.version)
	t.live, t.version = live, version
	return changed
}

// sharedWatch is the store behind one reflector. The watcher's lock guards it.
type sharedWatch[Owner comparable] struct {
	watcher *Watcher[Owner]
	objects map[string]*trackedObject[Owner]
	stop    context.CancelFunc
}

func (s *sharedWatch[Owner]) run(ctx context.Context, scope Ref) {
	client := s.watcher.client.For(scope)
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := client.List(ctx, options)
			return list, s.noteUnserved(err)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := client.Watch(ctx, options)
			return events, s.noteUnserved(err)
		},
	}
	options := cache.ReflectorOptions{Name: scope.String(), TypeDescription: scope.GroupResource().String()}
	cache.NewReflectorWithOptions(source, &unstructured.Unstructured{}, s, options).RunWithContext(ctx)
}

// noteUnserved takes every object for gone if their CRD is, or no longer has this version.
func (s *sharedWatch[Owner]) noteUnserved(err error) error {
	if apierrors.IsNotFound(err) {
		_ = s.Replace(nil, "")
	}
	return err
}

func (s *sharedWatch[Owner]) Add(item any) error    { return s.event(item, true) }
func (s *sharedWatch[Owner]) Update(item any) error { return s.event(item, true) }
func (s *sharedWatch[Owner]) Delete(item any) error { return s.event(item, false) }
func (s *sharedWatch[Owner]) Resync() error         { return nil }

func (s *sharedWatch[Owner]) event(item any, exists bool) error {
	live, ok := item.(*unstructured.Unstructured)
	if !ok {
		return fmt.Errorf("watch delivered a %T", item)
	}
	name, version := live.GetName(), live.GetResourceVersion()
	if !exists {
		live = nil
	}
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	if object := s.objects[name]; object != nil && object.see(live, version) {
		s.watcher.notify(object)
	}
	return nil
}

// Replace takes a whole list: a tracked object that it lacks did not exist at its version.
func (s *sharedWatch[Owner]) Replace(items []any, listVersion string) error {
	listed := make(map[string]*unstructured.Unstructured, len(items))
	for _, item := range items {
		if live, ok := item.(*unstructured.Unstructured); ok {
			listed[live.GetName()] = live
		}
	}
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	for name, object := range s.objects {
		live, version := listed[name], listVersion
		if live != nil {
			version = live.GetResourceVersion()
		}
		if object.see(live, version) {
			s.watcher.notify(object)
		}
	}
	return nil
}
