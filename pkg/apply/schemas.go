package apply

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
	"github.com/spokewire/spokewire/pkg/kube"
)

const (
	// schemaLifetime bounds how long a change to a CRD's list keys goes unnoticed.
	schemaLifetime = time.Minute
	// A new CRD's schema is published a little after it is served.
	missingSchemaLifetime = 100 * time.Millisecond
)

// schemas fetches an API version's schemas when an object that exists is to be changed.
type schemas struct {
	client   *kube.Client
	fetching singleflight.Group
	known    sync.Map // From schema.GroupVersion to fetchedSchemas.
}

type fetchedSchemas struct {
	byKind map[string]*merge.Schema
	at     time.Time
}

func newSchemas(client *kube.Client) *schemas { return &schemas{client: client} }

func (s *schemas) forget(gv schema.GroupVersion) { s.known.Delete(gv) }

// of returns an empty schema if the cluster publishes none for the kind.
func (s *schemas) of(ctx context.Context, gvk schema.GroupVersionKind) (*merge.Schema, error) {
	stored, _ := s.known.Load(gvk.GroupVersion())
	fetched, _ := stored.(fetchedSchemas)
	if age := time.Since(fetched.at); age > schemaLifetime || (fetched.byKind[gvk.Kind] == nil && age > missingSchemaLifetime) {
		answer, err, _ := s.fetching.Do(gvk.GroupVersion().String(), func() (any, error) {
			return s.fetch(context.WithoutCancel(ctx), gvk.GroupVersion()) // Other callers share the answer.
		})
		if err == nil {
			fetched = answer.(fetchedSchemas)
		} else if fetched.byKind[gvk.Kind] == nil {
			return nil, fmt.Errorf("read the schema of %s: %w", gvk.GroupVersion(), err)
		}
	}
	if found := fetched.byKind[gvk.Kind]; found != nil {
		return found, nil
	}
	return &merge.Schema{}, nil
}

func (s *schemas) fetch(ctx context.Context, gv schema.GroupVersion) (fetchedSchemas, error) {
	var fetched fetchedSchemas
	document, err := s.client.OpenAPI(ctx, gv)
	if err == nil {
		fetched.byKind, err = merge.ParseOpenAPI(document)
	} else if _, isKnown := s.known.Load(gv); !isKnown && (apierrors.IsNotFound(err) || apierrors.IsForbidden(err)) {
		return fetched, nil // Any other fault may pass, and to merge without the schema would drop others' list items.
	}
	if fetched.at = time.Now(); err == nil {
		s.known.Store(gv, fetched)
	}
	return fetched, err
}
