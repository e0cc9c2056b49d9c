package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/pkg/transport/nats"
)

// SimulatedLabel is "true" on each cluster of a fleet.
const SimulatedLabel = "spokewire.io/simulated"

func (f *Fleet) enrol(ctx context.Context, site Site) (*Cluster, error) {
	if err := f.register(ctx, site); err != nil {
		return nil, err
	}
	keys, err := identity.NewFile()
	if err != nil {
		return nil, err
	}
	request, err := keys.Request()
	if err != nil {
		return nil, err
	}
	var credentials v1alpha1.Credentials
	err = call(ctx, f.request(http.MethodPost).Name(site.Name).SubResource("credentials"), request, &credentials)
	if err != nil {
		return nil, err
	}
	if credentials.Grant == nil {
		return nil, errors.New("the hub is too old to enrol an agent with keys")
	}
	c := newCluster(f, site.Name, credentials.Topics)
	keys.Grant = *credentials.Grant
	if c.identity, err = identity.InMemory(keys); err != nil {
		return nil, err
	}
	if credentials.Certificate == nil {
		keys.TLSKey = nil
	}
	c.transport, err = c.newTransport(credentials, keys.TLSKey)
	return c, err
}

func (f *Fleet) register(ctx context.Context, site Site) error {
	var wanted, existing v1alpha1.Cluster
	wanted.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Cluster"))
	wanted.Name, wanted.Labels, wanted.Spec.Values = site.Name, map[string]string{}, site.Values
	maps.Copy(wanted.Labels, site.Labels)
	wanted.Labels[SimulatedLabel] = "true"
	if err := call(ctx, f.request(http.MethodPost), wanted, nil); !apierrors.IsAlreadyExists(err) {
		return err
	}
	if err := call(ctx, f.request(http.MethodGet).Name(site.Name), nil, &existing); err != nil {
		return err
	}
	if existing.Labels[SimulatedLabel] != "true" {
		return fmt.Errorf("the hub has one of that name without the label %s=true, so it may be real; choose other names", SimulatedLabel)
	}
	existing.Labels, existing.Spec, existing.ResourceVersion = wanted.Labels, wanted.Spec, "" // Its last agent may just be leaving.
	return call(ctx, f.request(http.MethodPut).Name(site.Name), existing, nil)
}

// Remove stops the fleet, and has the hub forget its clusters and their bundles.
func (f *Fleet) Remove(ctx context.Context) error {
	f.Stop()
	clusters := f.Clusters()
	return forEach(ctx, len(clusters), func(ctx context.Context, i int) error {
		request := f.request(http.MethodDelete).Name(clusters[i].Name).Param(v1alpha1.RemovalParameter, string(v1alpha1.Forget))
		if err := call(ctx, request, nil, nil); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cluster %s: %w", clusters[i].Name, err)
		}
		return nil
	})
}

func (f *Fleet) request(method string) *rest.Request {
	return f.api.Verb(method).AbsPath("/apis", v1alpha1.GroupVersion.String()).Resource("clusters")
}

// call takes nil for no body, and for an answer that is not wanted.
func call(ctx context.Context, request *rest.Request, body, answer any) error {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return err
		}
		request.SetHeader("Content-Type", "application/json").Body(data)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil || answer == nil {
		return err
	}
	data, _ := result.Raw()
	return json.Unmarshal(data, answer)
}

func (c *Cluster) newTransport(credentials v1alpha1.Credentials, key []byte) (transport.Transport, error) {
	clientID := c.agentID() + "-client"
	if driver.Name(credentials.Driver) == driver.NATS {
		return nats.New(nats.Config{
			BrokerHost: credentials.BrokerHost, Topics: credentials.Topics,
			CAData: credentials.BrokerCA, ClientCertData: credentials.Certificate, ClientKeyData: key,
		}, nats.Options{ClientID: clientID, Logger: c.logger, Dial: c.dial})
	}
	return mqtt.New(mqtt.Config{
		BrokerHost: credentials.BrokerHost, Topics: credentials.Topics, WebSocket: credentials.WebSocket, WebSocketPath: credentials.WebSocketPath,
		CAData: credentials.BrokerCA, ClientCertData: credentials.Certificate, ClientKeyData: key,
	}, mqtt.Options{ClientID: clientID, Logger: c.logger, Dial: c.dial})
}
