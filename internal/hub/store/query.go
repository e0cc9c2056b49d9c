package store

import (
	"context"
	"math"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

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

var (
	shownOfClusters = []string{ClusterCreated, ClusterUpdated, ClusterRemoving, ClusterDeleted, ClusterConnected, ClusterDisconnected, ClusterAgentChanged}
	shownOfBundles  = []string{
		BundleCreated, BundleUpdated, BundleDeleting, BundleReported, BundleDeleted,
		BundleLost, BundleUndeliverable, BundleLingering, BundleFound, BundleDiverged, BundleResolved, BundleForgotten,
	}
)

// The kinds of object.
var (
	Clusters = Kind{clustersTable, clusterStream, shownOfClusters, func(key string) projection {
		return &cluster{object: object{Name: key}}
	}}
	Bundles = Kind{bundlesTable, bundleStream, shownOfBundles, func(key string) projection {
		cluster, name := splitKey(key)
		return &Bundle{object: object{Name: name}, Cluster: cluster}
	}}
)

// present stands for the sequence number of the newest state.
const present = math.MaxInt64

type projection interface {
	base() *object
	fold(eventlog.Event) error
	// render shows the object, and what it takes from others as of a sequence number.
	render(v view, seq int64) (metav1.Object, error)
}

func (o *object) base() *object { return o }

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
		return v.list(q, present)
	})
	return objects, head, err
}

// list returns the objects as of a sequence number. Tombstones keep every key in its table.
func (v view) list(q Query, seq int64) ([]metav1.Object, error) {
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
		if err = decodeRow(q.Kind.table, row, p); err == nil && p.base().Seq > seq {
			p, err = v.asOf(q.Kind, row.Key, seq)
		}
		if err != nil {
			return nil, err
		}
		if !q.selects(p) {
			continue
		}
		rendered, err := p.render(v, seq)
		if err != nil {
			return nil, err
		}
		objects = append(objects, rendered)
	}
	return objects, nil
}
