package kinds

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestLookup(t *testing.T) {
	catalog := Catalog{}
	catalog.Define(fixture.JSON(`spec: {group: example.com, scope: Cluster, names: {kind: Odd, plural: oddities}}`))
	catalog.Define(fixture.JSON(`spec: {group: example.com, names: [Gateway]}`))
	for kind, want := range map[string]Info{
		"Endpoints": {"endpoints", Namespaced}, "ResourceQuota": {"resourcequotas", Namespaced}, "Lease.coordination.k8s.io": {"leases", Namespaced},
		"Ingress.networking.k8s.io": {"ingresses", Namespaced}, "NetworkPolicy.networking.k8s.io": {"networkpolicies", Namespaced},
		"EndpointSlice.discovery.k8s.io": {"endpointslices", Namespaced}, "IPAddress.networking.k8s.io": {"ipaddresses", Cluster},
		"StorageClass.storage.k8s.io": {"storageclasses", Cluster}, "FlowSchema.flowcontrol.apiserver.k8s.io": {"flowschemas", Cluster},
		"APIService.apiregistration.k8s.io": {"apiservices", Cluster}, "Odd.example.com": {"oddities", Cluster},
		"Gateway.example.com": {"gateways", Unknown}, "Prometheus.example.com": {"prometheuses", Unknown}, "Node.example.com": {"nodes", Unknown},
	} {
		assert.Equal(t, want, catalog.Lookup(schema.ParseGroupKind(kind)), kind)
	}
}
