package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
)

// reconnectPause follows a watch that broke, as when the hub restarts.
const reconnectPause = 250 * time.Millisecond

// target is one object at the hub, as an edit or a wait reads it.
type target[T any] struct {
	// collection starts a request for the objects of its kind.
	collection func(method string) *rest.Request
	name       string
	before     *T
}

func (t *target[T]) read(ctx context.Context) (_ metav1.Object, err error) {
	if t.before, err = call[T](ctx, t.collection(http.MethodGet).Name(t.name), nil); apierrors.IsNotFound(err) {
		t.before, err = new(T), nil
	}
	return any(t.before).(metav1.Object), err
}

func (c *client) bundleTarget(cluster, name string) target[workv1.ManifestWork] {
	return target[workv1.ManifestWork]{collection: func(method string) *rest.Request { return c.bundles(method, cluster) }, name: name}
}

// objectOf returns the hub's own error for an event that carries one.
func objectOf[T any](e v1alpha1.WatchEvent[json.RawMessage]) (*T, error) {
	if e.Type == watch.Error {
		var failure apierrors.StatusError
		return nil, cmp.Or[error](json.Unmarshal(e.Object, &failure.ErrStatus), &failure)
	}
	object := new(T)
	return object, json.Unmarshal(e.Object, object)
}

// follow sends each state of an object after a resource version, and nil when it is gone, until ctx ends.
func follow[T any](ctx context.Context, c *client, of target[T], version string, states chan<- *T) {
	send := func(state *T) {
		select {
		case states <- state:
		case <-ctx.Done():
		}
	}
	for reported := false; ; {
		request := of.collection(http.MethodGet).Param("watch", "true").Param("resourceVersion", version).
			Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", of.name).String())
		var eventErr error
		err := eachLine(ctx, request, func(e v1alpha1.WatchEvent[json.RawMessage]) bool {
			var state *T
			if state, eventErr = objectOf[T](e); eventErr != nil {
				return false
			}
			if version = any(state).(metav1.Object).GetResourceVersion(); e.Type == watch.Deleted {
				state = nil
			}
			send(state)
			return true
		})
		err = cmp.Or(err, eventErr)
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) { // No retry mends that.
			c.abort(err)
			return
		}
		if apierrors.IsResourceExpired(err) {
			if now, err := of.read(ctx); err == nil && now.GetName() == "" { // A new watch would not say so.
				send(nil)
			}
			version = ""
		} else if err != nil && !reported && ctx.Err() == nil {
			fmt.Fprintf(c.progress, "lost the hub; trying again: %s\n", printable.Line(err.Error()))
			reported = true
		}
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return
		}
	}
}
