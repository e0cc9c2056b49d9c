// Package kube is the agent's view of a spoke: what kinds it serves, and shared
// watches on the objects that matter.
//
// It avoids client-go's discovery and informer factories, which link every
// built-in API type into the binary.
package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// refreshAfter limits how often a kind that is not served makes the client ask again.
const refreshAfter = 100 * time.Millisecond

// ErrNotServed means that the cluster has no such kind or resource, at least not yet.
var ErrNotServed = errors.New("not served by the cluster")

// Ref names an object. Namespace is empty for a cluster-scoped one.
type Ref struct {
	schema.GroupVersionResource
	Namespace, Name string
}

func (r Ref) String() string {
	return r.GroupResource().String() + " " + path.Join(r.Namespace, r.Name)
}

// Client reaches any kind of object on one cluster. It is safe for concurrent use.
type Client struct {
	rest    *rest.RESTClient
	dynamic dynamic.Interface

	fetching singleflight.Group
	mu       sync.Mutex
	served   map[schema.GroupVersion]servedKinds
}

type servedKinds struct {
	byKind  map[string]metav1.APIResource
	fetched time.Time
}

// NewClient makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(config))
	if err != nil {
		return nil, err
	}
	return &Client{rest: client, dynamic: dynamic.New(client), served: map[schema.GroupVersion]servedKinds{}}, nil
}

// For returns the client for an object's resource and namespace.
func (c *Client) For(ref Ref) dynamic.ResourceInterface {
	return c.dynamic.Resource(ref.GroupVersionResource).Namespace(ref.Namespace)
}

// Resolve finds an object's resource. As with kubectl, no namespace means "default",
// and a cluster-scoped object's namespace is dropped. Each API group is looked up
// on its own, so a broken one affects no other.
func (c *Client) Resolve(ctx context.Context, gvk schema.GroupVersionKind, namespace, name string) (Ref, error) {
	c.mu.Lock()
	served := c.served[gvk.GroupVersion()]
	c.mu.Unlock()
	resource, known := served.byKind[gvk.Kind]
	if !known && time.Since(served.fetched) > refreshAfter {
		var err error
		if served, err = c.fetch(ctx, gvk.GroupVersion()); err != nil {
			return Ref{}, err
		}
		resource, known = served.byKind[gvk.Kind]
	}
	switch {
	case !known:
		return Ref{}, fmt.Errorf("kind %s in %s is %w; check its spelling, or install its CRD", gvk.Kind, gvk.GroupVersion(), ErrNotServed)
	case !resource.Namespaced:
		namespace = ""
	case namespace == "":
		namespace = metav1.NamespaceDefault
	}
	return Ref{gvk.GroupVersion().WithResource(resource.Name), namespace, name}, nil
}

// Relocate returns the same object under a version that the cluster serves now.
func (c *Client) Relocate(ctx context.Context, ref Ref) (Ref, error) {
	group := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	if ref.Group != "" {
		group.Versions = nil
		if err := c.discover(ctx, "/apis/"+ref.Group, &group); err != nil {
			return Ref{}, err
		}
	}
	for _, version := range group.Versions {
		ref.Version = version.Version
		served, err := c.fetch(ctx, ref.GroupVersion())
		if err != nil {
			return Ref{}, err
		}
		for _, resource := range served.byKind {
			if resource.Name == ref.Resource {
				return ref, nil
			}
		}
	}
	return Ref{}, fmt.Errorf("%s is %w", ref.GroupResource(), ErrNotServed)
}

func (c *Client) fetch(ctx context.Context, gv schema.GroupVersion) (servedKinds, error) {
	served, err, _ := c.fetching.Do(gv.String(), func() (any, error) {
		root := "/apis/"
		if gv.Group == "" {
			root = "/api/"
		}
		var list metav1.APIResourceList
		if err := c.discover(ctx, root+gv.String(), &list); err != nil {
			return servedKinds{}, err
		}
		served := servedKinds{byKind: map[string]metav1.APIResource{}, fetched: time.Now()}
		for _, resource := range list.APIResources {
			if isSubresource := strings.Contains(resource.Name, "/"); !isSubresource {
				served.byKind[resource.Kind] = resource
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.served[gv] = served
		return served, nil
	})
	return served.(servedKinds), err
}

// discover leaves the document as it is if the cluster has none at that path.
func (c *Client) discover(ctx context.Context, path string, document any) error {
	body, err := c.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(body, document)
	}
	if err != nil {
		return fmt.Errorf("discover %s: %w", path, err)
	}
	return nil
}
