package kube

import (
	"context"
	"errors"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// snapshot is what was tracked within a feed's reach at one moment, and what a list has of that.
type snapshot[Owner comparable] struct {
	namespaces map[string]watchedNamespace[Owner]
	objects    map[*trackedObject[Owner]]*stored
	members    map[*trackedSelection[Owner]]map[string]*stored
	sighted    sightings
}

func (f *feed[Owner]) newSnapshot() *snapshot[Owner] {
	s := &snapshot[Owner]{
		namespaces: map[string]watchedNamespace[Owner]{},
		objects:    map[*trackedObject[Owner]]*stored{},
		members:    map[*trackedSelection[Owner]]map[string]*stored{},
		sighted:    sightings{},
	}
	f.watcher.mu.Lock()
	defer f.watcher.mu.Unlock()
	for name, namespace := range f.resource.namespaces {
		if f.scope.Namespace != metav1.NamespaceAll && f.scope.Namespace != name {
			continue
		}
		index := selectionIndex[Owner]{}
		s.namespaces[name] = watchedNamespace[Owner]{maps.Clone(namespace.objects), maps.Clone(namespace.selections), index}
		for _, object := range namespace.objects {
			s.objects[object] = nil
		}
		for _, selection := range namespace.selections {
			s.members[selection] = map[string]*stored{}
			index.add(selection.required, selection)
		}
	}
	return s
}

func (s *snapshot[Owner]) add(item unstructured.Unstructured) {
	namespace := s.namespaces[item.GetNamespace()]
	if object := namespace.objects[item.GetName()]; object != nil {
		s.objects[object] = store(&item)
	}
	itemLabels := labels.Set(item.GetLabels())
	s.sighted.note(item.GetNamespace(), item.GetName(), itemLabels)
	for selection := range namespace.index.concerned(item.GetName(), itemLabels) {
		if selection.selector.Matches(itemLabels) {
			s.members[selection][item.GetName()] = storeWithoutManagedFields(&item)
		}
	}
}

// list covers what is tracked when its first page comes. What is tracked later has a first
// read that is newer than the list.
func (f *feed[Owner]) list(ctx context.Context) (version string, err error) {
	began := f.watcher.begin()
	var s *snapshot[Owner]
	version, err = f.watcher.client.list(ctx, f.scope, "", func(page []unstructured.Unstructured) {
		if s == nil {
			s = f.newSnapshot()
		}
		for _, item := range page {
			s.add(item)
		}
	})
	if err == nil {
		f.replace(s, version, began)
	}
	return version, err
}

// replace takes a whole list: a tracked object that it lacks did not exist at its version.
func (f *feed[Owner]) replace(s *snapshot[Owner], listVersion string, began moment) {
	w := f.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	f.sighted = s.sighted
	for object, live := range s.objects {
		version := listVersion
		if live != nil {
			version = live.version
		}
		if object.take(live, version, began, w.now()) {
			w.notify(&object.interest)
		}
	}
	for selection, members := range s.members {
		if selection.take(members, listVersion, began, w.now()) {
			w.notify(&selection.interest)
		}
	}
}

// poll reads one by one what could not be listed: a role may name single objects.
func (f *feed[Owner]) poll(ctx context.Context, listErr error) {
	w := f.watcher
	var unreachable error
	try := func(i *interest[Owner], read func() error) {
		err := unreachable
		if err == nil {
			err = read()
		}
		if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
			unreachable = err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if err != nil && ctx.Err() == nil && i.fail(err) {
			w.notify(i)
		}
	}
	for name, namespace := range f.newSnapshot().namespaces {
		for objectName, object := range namespace.objects {
			try(&object.interest, func() error { return w.readObject(ctx, Ref{f.scope.GroupVersionResource, name, objectName}, object) })
		}
		for selector, selection := range namespace.selections {
			try(&selection.interest, func() error {
				if name == f.scope.Namespace {
					return listErr
				}
				return w.readSelection(ctx, Selection{f.scope.GroupVersionResource, name, selector}, selection)
			})
		}
	}
}
