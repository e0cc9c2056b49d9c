// Package v1alpha1 holds the hub's own API types, for its server and its CLI.
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	workv1 "open-cluster-management.io/api/work/v1"
)

// GroupVersion is the API group and version of these types.
var GroupVersion = schema.GroupVersion{Group: "spokewire.io", Version: "v1alpha1"}

// BundleKind is OCM's ManifestWork, which the hub serves beside these types.
var BundleKind = schema.GroupVersionKind{Group: workv1.GroupName, Version: "v1", Kind: "ManifestWork"}

// CLIManager is the name of the hub's own CLI, in its User-Agent and so in managedFields.
const CLIManager = "spokewire-hub"

// List is a list of objects, as of one resource version.
type List[T any] struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []T `json:"items"`
}

// WatchEvent is one line of a watch.
type WatchEvent[T any] struct {
	Type   watch.EventType `json:"type"`
	Object T               `json:"object"`
}
