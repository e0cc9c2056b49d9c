package store

import (
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/spokewire/spokewire/internal/eventlog"
)

const eventsPerRead = 256

// The fields that a Query can select on.
const (
	NameField      = "metadata.name"
	NamespaceField = "metadata.namespace"
)

// Kind is a kind of object, as List and Changes see it.
type Kind struct {
	table, stream string
	// shown lists the events that change what the API shows.
	shown []string
	// empty returns the object under a key as it is before its first event.
	empty func(key string) projection
}

// The kinds of object.
var (
	Clusters = Kind{clustersTable, clusterStream, []string{clusterCreated, clusterUpdated, clusterDeleted}, func(key string) projection {
		return &cluster{object{Name: key}}
	}}
	Bundles = Kind{bundlesTable, bundleStream, []string{bundleCreated, bundleUpdated, bundleDeleting, bundleReported, bundleDeleted}, func(key string) projection {
		cluster, name := splitKey(key)
		return &Bundle{object: object{Name: name}, Cluster: cluster}
	}}
)

type projection interface {
	base() *object
	fold(eventlog.Event) error
	render(view) (metav1.Object, error)
}

func (o *object) base() *object                         { return o }
func (c *cluster) render(v view) (metav1.Object, error) { return v.renderCluster(c) }
func (b *Bundle) render(v view) (metav1.Object, error)  { return v.renderBundle(b) }

func splitKey(key string) (namespace, name string) {
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		return namespace, name
	}
	return "", key
}

// Query selects objects of one kind. A nil selector, or an empty Namespace, selects all.
type Query struct {
	Kind      Kind
	Namespace string
	Labels    labels.Selector
	Fields    fields.Selector
}

// prefix is what every selected key starts with.
func (q Query) prefix() string {
	if q.Namespace == "" {
		return ""
	}
	prefix := bundleKey(q.Namespace, "")
	if q.Fields != nil {
		name, _ := q.Fields.RequiresExactMatch(NameField)
		prefix += name
	}
	return prefix
}

func (q Query) selectsKey(key string) bool {
	namespace, name := splitKey(key)
	return strings.HasPrefix(key, q.prefix()) && (q.Fields == nil || q.Fields.Matches(fields.Set{NameField: name, NamespaceField: namespace}))
}

func (q Query) selects(p projection) bool {
	return p.base().Exists && (q.Labels == nil || q.Labels.Matches(labels.Set(p.base().Metadata.Labels)))
}

// List returns the selected objects, in key order, as of the returned sequence number.
func (s *Store) List(ctx context.Context, q Query) (objects []metav1.Object, head int64, err error) {
	objects, err = read(ctx, s, func(v view) ([]metav1.Object, error) {
		if head, err = v.reader.Head(); err != nil {
			return nil, err
		}
		return v.list(q)
	})
	return objects, head, err
}

func (v view) list(q Query) ([]metav1.Object, error) {
	rows, err := v.reader.Scan(q.Kind.table, q.prefix())
	if err != nil {
		return nil, err
	}
	objects := []metav1.Object{}
	for _, row := range rows {
		if !q.selectsKey(row.Key) {
			continue
		}
		p := q.Kind.empty(row.Key)
		if err := decodeRow(q.Kind.table, row, p); err != nil {
			return nil, err
		}
		if !q.selects(p) {
			continue
		}
		rendered, err := p.render(v)
		if err != nil {
			return nil, err
		}
		objects = append(objects, rendered)
	}
	return objects, nil
}

// Change is an object as one event left it. An object that starts or stops being
// selected is Added or Deleted.
type Change struct {
	Type   watch.EventType
	Object metav1.Object
}

// Changes returns what the next events did to the selected objects, and the
// sequence number to go on from. That is after itself if there are no more.
func (s *Store) Changes(ctx context.Context, q Query, after int64) (changes []Change, next int64, err error) {
	// Each change holds a whole object, so a read returns few.
	const changesPerRead = 16
	next = after
	changes, err = read(ctx, s, func(v view) (changes []Change, _ error) {
		events, err := v.reader.Events(after, eventsPerRead)
		for i := 0; err == nil && i < len(events) && len(changes) < changesPerRead; i++ {
			var change Change
			if change, err = v.change(q, events[i]); change.Object != nil {
				changes = append(changes, change)
			}
			next = events[i].Seq
		}
		return changes, err
	})
	return changes, next, err
}

// change returns no object if the event is nothing to the query.
func (v view) change(q Query, e eventlog.Event) (Change, error) {
	key, sameKind := strings.CutPrefix(e.Stream, q.Kind.stream)
	if !sameKind || !slices.Contains(q.Kind.shown, e.Type) || !q.selectsKey(key) {
		return Change{}, nil
	}
	earlier, err := v.reader.Latest(e.Stream, q.Kind.shown, e.Seq-1)
	if err != nil {
		return Change{}, err
	}
	p, wasSelected := q.Kind.empty(key), false
	for _, event := range append(earlier, e) {
		wasSelected = q.selects(p)
		if err := p.fold(event); err != nil {
			return Change{}, err
		}
	}

	var change Change
	switch isSelected := q.selects(p); {
	case wasSelected && isSelected:
		change.Type = watch.Modified
	case wasSelected:
		change.Type = watch.Deleted
	case isSelected:
		change.Type = watch.Added
	default:
		return Change{}, nil
	}
	change.Object, err = p.render(v)
	return change, err
}
