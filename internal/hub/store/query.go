package store

import (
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
	shownOfClusters = []string{
		ClusterCreated, ClusterUpdated, ClusterRemoving, ClusterDeleted, ClusterConnected, ClusterDisconnected, ClusterAgentChanged,
		ClusterAwaited, ClusterEnrolled, ClusterRenewed, ClusterReadmitted, ClusterRevoked,
	}
	shownOfBundles = []string{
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
	render(v view, seq int64, brief bool) (metav1.Object, error)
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
	// Brief leaves out what a table does not need and may be large: the spec, kubectl's copy of it, and the fields' owners.
	Brief bool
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
