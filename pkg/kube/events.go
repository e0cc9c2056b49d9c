package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"path"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spokewire/spokewire/internal/quickjson"
)

// objectEvent is a change that a watch reported. Only what routes it is decoded: most
// are about objects that nobody tracks, or echo a write whose answer is known.
type objectEvent struct {
	eventType       watch.EventType
	namespace, name string
	labels          labels.Set
	state           *stored
}

func (e objectEvent) isGone() bool { return e.eventType == watch.Deleted }

// openWatch returns the stream of changes after a version, which the server ends after lifetime.
func (c *Client) openWatch(ctx context.Context, scope Ref, version string, lifetime time.Duration) (io.ReadCloser, error) {
	collection := pathOf(scope.GroupVersion())
	if scope.Namespace != "" {
		collection = path.Join(collection, "namespaces", scope.Namespace)
	}
	return c.rest.Get().AbsPath(collection, scope.Resource).SetHeader("Accept", "application/json").
		Param("watch", "true").Param("resourceVersion", version).Param("allowWatchBookmarks", "true").
		Param("timeoutSeconds", strconv.Itoa(int(lifetime.Seconds()))).Stream(ctx)
}

// eventsIn ends without an error if the server or the network ends the stream.
func eventsIn(stream io.Reader) iter.Seq2[objectEvent, error] {
	return func(yield func(objectEvent, error) bool) {
		for decoder := jsontext.NewDecoder(stream, quickjson.Lenient); ; {
			e, err := readEvent(decoder)
			if isEnd(err) || !yield(e, err) || err != nil {
				return
			}
		}
	}
}

func isEnd(err error) bool {
	_, isReported := errors.AsType[*apierrors.StatusError](err) // Its text may be that of a broken connection of the server's own.
	return !isReported && (errors.Is(err, io.ErrUnexpectedEOF) || utilnet.IsProbableEOF(err) || utilnet.IsTimeout(err))
}

func readEvent(decoder *jsontext.Decoder) (objectEvent, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	if err := quickjson.Decode(decoder, &event); err != nil {
		return objectEvent{}, err
	}
	if event.Type == watch.Error {
		var failure apierrors.StatusError
		return objectEvent{}, cmp.Or[error](quickjson.Unmarshal(event.Object, &failure.ErrStatus), &failure)
	}
	var head struct {
		Metadata struct {
			Namespace       string     `json:"namespace"`
			Name            string     `json:"name"`
			ResourceVersion string     `json:"resourceVersion"`
			Labels          labels.Set `json:"labels"`
		} `json:"metadata"`
	}
	if err := quickjson.Unmarshal(event.Object, &head); err != nil {
		return objectEvent{}, fmt.Errorf("the watch delivered no object: %w", err)
	}
	m := head.Metadata
	return objectEvent{event.Type, m.Namespace, m.Name, m.Labels, &stored{version: m.ResourceVersion, text: event.Object}}, nil
}
