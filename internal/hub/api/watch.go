package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// watch streams changes from the log. Each watch has its own cursor, so a slow
// client holds nothing up and misses nothing.
func (s *server) watch(c call, r resource, options metav1.ListOptions, query store.Query) error {
	ctx := c.Context()
	if seconds := ptr.Deref(options.TimeoutSeconds, 0); seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
	}
	changes, cursor, err := s.watchStart(ctx, r, options, query)
	if err != nil {
		return err
	}

	c.startJSON(http.StatusOK)
	for {
		if !send(c, changes) {
			return nil
		}
		changed := s.Store.Changed()
		var next int64
		if changes, next, err = s.Store.Changes(ctx, query, cursor); err != nil {
			if ctx.Err() == nil {
				_ = json.NewEncoder(c.ResponseWriter).Encode(v1alpha1.WatchEvent[metav1.Status]{Type: watch.Error, Object: s.statusOf(ctx, err)})
			}
			return nil
		}
		if next != cursor {
			cursor = next
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		case <-s.Stopping:
			return nil
		}
	}
}

// watchStart returns the events that open a watch, and the sequence number that it follows from.
func (s *server) watchStart(ctx context.Context, r resource, options metav1.ListOptions, query store.Query) ([]store.Change, int64, error) {
	var from int64
	if options.ResourceVersion != "" {
		parsed, err := strconv.ParseUint(options.ResourceVersion, 10, 63)
		if err != nil {
			return nil, 0, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %q is not a number", options.ResourceVersion))
		}
		from = int64(parsed)
	}
	head, err := s.Store.Head(ctx)
	if err != nil {
		return nil, 0, err
	}
	if from > 0 {
		if err := s.Store.CheckResumable(ctx, from); err != nil {
			return nil, 0, err
		}
	}
	switch {
	case ptr.Deref(options.SendInitialEvents, from == 0):
	case from == 0:
		return nil, head, nil
	default:
		changes, err := s.Store.SharedChanges(ctx, query, from)
		return changes, from, err
	}

	objects, head, err := s.Store.List(ctx, query)
	var changes []store.Change
	for _, o := range objects {
		changes = append(changes, store.Change{Type: watch.Added, Object: o})
	}
	if options.SendInitialEvents != nil { // An informer is not synced until it sees this.
		end := r.empty()
		end.GetObjectKind().SetGroupVersionKind(r.gvk)
		end.SetResourceVersion(strconv.FormatInt(head, 10))
		end.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
		changes = append(changes, store.Change{Type: watch.Bookmark, Object: end})
	}
	return changes, head, err
}

// send reports whether the client is still there.
func send(c call, changes []store.Change) bool {
	encoder := json.NewEncoder(c.ResponseWriter)
	for _, change := range changes {
		if encoder.Encode(v1alpha1.WatchEvent[metav1.Object]{Type: change.Type, Object: change.Object}) != nil {
			return false
		}
	}
	return http.NewResponseController(c.ResponseWriter).Flush() == nil
}
