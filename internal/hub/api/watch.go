package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// bookmarkEvery keeps the place of a watch whose objects are quiet ahead of retention.
const bookmarkEvery = time.Minute

// watcher streams changes from the log. Each has its own cursor, so a slow client holds nothing up and misses nothing.
type watcher struct {
	*server
	call     call
	resource resource
	form     form
	query    store.Query
	// cursor is the last event that was read.
	cursor int64
}

func (s *server) watch(c call, r resource, f form, options metav1.ListOptions, query store.Query) error {
	ctx := c.Context()
	if seconds := ptr.Deref(options.TimeoutSeconds, 0); seconds > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(seconds)*time.Second)
		defer cancel()
	}
	w := &watcher{server: s, call: c, resource: r, form: f, query: query}
	opening, listed, err := w.open(ctx, options)
	if err != nil {
		return err
	}

	c.start(http.StatusOK, jsonType)
	w.send(opening)
	if listed && options.SendInitialEvents != nil { // An informer is not synced until it sees this.
		w.bookmark(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	err = w.follow(ctx, options.AllowWatchBookmarks)
	if ended := c.endOfAccess(); ended != nil {
		w.write(watch.Error, s.statusOf(ctx, ended))
	} else if err != nil && ctx.Err() == nil {
		w.write(watch.Error, s.statusOf(ctx, err))
	} else if options.AllowWatchBookmarks {
		w.bookmark(nil)
	}
	return nil
}

// open sets the cursor. It returns the first changes, and whether they are a list of what exists.
func (w *watcher) open(ctx context.Context, options metav1.ListOptions) (changes []store.Change, listed bool, err error) {
	if w.cursor, err = parseSeq(options.ResourceVersion); err == nil && w.cursor > 0 {
		err = w.Store.CheckResumable(ctx, w.cursor)
	}
	switch {
	case err != nil:
	case ptr.Deref(options.SendInitialEvents, w.cursor == 0):
		var objects []metav1.Object
		objects, w.cursor, err = w.Store.List(ctx, w.query)
		for _, o := range objects {
			changes = append(changes, store.Change{Type: watch.Added, Object: o})
		}
		listed = true
	case w.cursor == 0:
		w.cursor, err = w.Store.Head(ctx)
	default:
		changes, err = w.Store.SharedChanges(ctx, w.query, w.cursor)
	}
	return changes, listed, err
}

// follow returns when the client leaves, its time or its access is up, or the hub stops.
func (w *watcher) follow(ctx context.Context, bookmarks bool) error {
	var ticks <-chan time.Time
	if bookmarks {
		ticks = time.Tick(bookmarkEvery)
	}
	behind := make(chan struct{})
	close(behind)
	for http.NewResponseController(w.call.ResponseWriter).Flush() == nil {
		changed := w.Store.Changed()
		changes, next, err := w.Store.Changes(ctx, w.query, w.cursor)
		if err == nil && len(changes) > 0 {
			err = w.stillAdmitted(ctx, w.call.caller)
		}
		if err != nil {
			return err
		}
		if w.send(changes); next != w.cursor {
			w.cursor, changed = next, behind
		}
		select {
		case <-changed:
		case <-ticks:
			w.bookmark(nil)
		case <-ctx.Done():
			return nil
		case <-w.Stopping:
			return nil
		}
	}
	return nil
}

func (w *watcher) send(changes []store.Change) {
	for _, change := range changes {
		w.write(change.Type, w.form.one(w.resource, change.Object))
	}
}

func (w *watcher) bookmark(annotations map[string]string) {
	w.write(watch.Bookmark, w.form.bookmark(w.resource, w.cursor, annotations))
}

// write leaves it to the next flush to find that the client has gone.
func (w *watcher) write(eventType watch.EventType, object any) {
	_ = json.NewEncoder(w.call.ResponseWriter).Encode(v1alpha1.WatchEvent[any]{Type: eventType, Object: object})
}
