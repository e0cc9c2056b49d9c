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
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

const (
	// refreshAfter limits how often a kind that is not served makes the client ask again.
	refreshAfter = 100 * time.Millisecond
	// discoveryTimeout is what an aggregated API that hangs costs those who need it.
	discoveryTimeout = 10 * time.Second
)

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
	config  *rest.Config
	rest    *rest.RESTClient
	dynamic dynamic.Interface

	fetching singleflight.Group
	mu       sync.Mutex
	served   map[schema.GroupVersion]servedKinds
}

type servedKinds struct {
	byKind  map[string]metav1.APIResource
	fetched time.Time
	// err is kept too, so that many objects of a broken API wait for it once.
	err error
}

// NewClient makes no request.
func NewClient(config *rest.Config) (*Client, error) {
	quick := dynamic.ConfigFor(config)
	quick.NegotiatedSerializer = quicken(quick.NegotiatedSerializer)
	client, err := rest.UnversionedRESTClientFor(quick)
	if err != nil {
		return nil, err
	}
	return &Client{config: rest.CopyConfig(config), rest: client, dynamic: dynamic.New(client), served: map[schema.GroupVersion]servedKinds{}}, nil
}

// As returns a client that impersonates a user.
func (c *Client) As(user string) (*Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: user}
	return NewClient(config)
}

// ServerVersion returns the version of Kubernetes, such as "v1.34.3".
func (c *Client) ServerVersion(ctx context.Context) (string, error) {
	body, err := c.rest.Get().AbsPath("/version").Timeout(discoveryTimeout).DoRaw(ctx)
	if err != nil {
		return "", err
	}
	var info version.Info
	err = json.Unmarshal(body, &info)
	return info.GitVersion, err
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
		served = c.fetch(ctx, gvk.GroupVersion())
		resource, known = served.byKind[gvk.Kind]
	}
	switch {
	case !known && served.err != nil:
		return Ref{}, served.err
	case !known:
		return Ref{}, fmt.Errorf("kind %s in %s is %w; check its spelling and version, or install its CRD", gvk.Kind, gvk.GroupVersion(), ErrNotServed)
	case !resource.Namespaced:
		namespace = ""
	case namespace == "":
		namespace = metav1.NamespaceDefault
	}
	return Ref{gvk.GroupVersion().WithResource(resource.Name), namespace, name}, nil
}

// Forget makes the next Resolve ask the cluster about an API version again.
func (c *Client) Forget(gv schema.GroupVersion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.served, gv)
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
		served := c.fetch(ctx, ref.GroupVersion())
		if served.err != nil {
			return Ref{}, served.err
		}
		for _, resource := range served.byKind {
			if resource.Name == ref.Resource {
				return ref, nil
			}
		}
	}
	return Ref{}, fmt.Errorf("%s is %w", ref.GroupResource(), ErrNotServed)
}

// OpenAPI returns the OpenAPI 3 document of one API version.
func (c *Client) OpenAPI(ctx context.Context, gv schema.GroupVersion) ([]byte, error) {
	return c.document(ctx, "/openapi/v3"+pathOf(gv))
}

func pathOf(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "/api/" + gv.Version
	}
	return "/apis/" + gv.String()
}

func (c *Client) fetch(ctx context.Context, gv schema.GroupVersion) servedKinds {
	answer := c.fetching.DoChan(gv.String(), func() (any, error) {
		var list metav1.APIResourceList
		err := c.discover(context.WithoutCancel(ctx), pathOf(gv), &list) // Other callers share the answer.
		served := servedKinds{byKind: map[string]metav1.APIResource{}, fetched: time.Now(), err: err}
		for _, resource := range list.APIResources {
			if isSubresource := strings.Contains(resource.Name, "/"); !isSubresource {
				served.byKind[resource.Kind] = resource
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		if err != nil {
			served.byKind = c.served[gv].byKind
		}
		c.served[gv] = served
		return served, nil
	})
	select {
	case result := <-answer:
		return result.Val.(servedKinds)
	case <-ctx.Done():
		return servedKinds{err: ctx.Err()}
	}
}

// discover leaves the document as it is if the cluster has none at that path.
func (c *Client) discover(ctx context.Context, path string, document any) error {
	body, err := c.document(ctx, path)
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

func (c *Client) document(ctx context.Context, path string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	return c.rest.Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
}
