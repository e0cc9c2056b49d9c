package transport_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
)

func ExampleTopicFor() {
	topic, err := transport.TopicFor(transport.DefaultTopics().SourceEvents, transport.Address{Source: "hub", Cluster: "edge1"})
	fmt.Println(topic, err)
	fmt.Println(transport.AddressOf(topic).Cluster)
	// Output:
	// sources/hub/clusters/edge1/sourceevents <nil>
	// edge1
}

func TestTopicsValidate(t *testing.T) {
	require.NoError(t, transport.DefaultTopics().Validate())
	for agentEvents, valid := range map[string]bool{
		"sources/maestro/consumers/+/agentevents":        true,
		"$share/hubs/sources/hub/clusters/+/agentevents": true,
		"":                                       false,
		"sources/hub/clusters/+/sourceevents":    false,
		"sources/hub/clusters/#":                 false,
		"sources/hub/clusters/a.b/agentevents":   false,
		"org/sources/hub/clusters/+/agentevents": false,
	} {
		err := transport.Topics{SourceEvents: "sources/hub/clusters/+/sourceevents", AgentEvents: agentEvents}.Validate()
		assert.Equal(t, valid, err == nil, "%q: %v", agentEvents, err)
	}
}

func TestANameCannotChangeATopicsShape(t *testing.T) {
	for _, name := range []string{"", "+", "#", "a/b", "a.b", "A", "a\n", "$SYS"} {
		_, err := transport.TopicFor(transport.DefaultTopics().SourceEvents, transport.Address{Source: "hub", Cluster: name})
		assert.Error(t, err, "%q", name)
	}
}

func TestAPatternForAnotherClusterIsRefused(t *testing.T) {
	_, err := transport.Topics{SourceEvents: "sources/hub/clusters/edge1/sourceevents"}.For(transport.Address{Cluster: "edge2"})
	assert.ErrorContains(t, err, `is for cluster "edge1", not "edge2"`)
}

func TestASharedSubscriptionIsPublishedOnWithoutItsPrefix(t *testing.T) {
	topic, err := transport.TopicFor("$share/hubs/sources/hub/clusters/+/agentevents", transport.Address{Cluster: "edge1"})
	require.NoError(t, err)
	assert.Equal(t, "sources/hub/clusters/edge1/agentevents", topic)
}

func TestAddressOf(t *testing.T) {
	for topic, want := range map[string]transport.Address{
		"sources/hub/clusters/edge1/agentevents": {Source: "hub", Cluster: "edge1"},
		"sources/hub/clusters/+/sourceevents":    {Source: "hub"},
		"sources/hub/sourcebroadcast":            {Source: "hub"},
		"clusters/edge1/agentbroadcast":          {Cluster: "edge1"},
		"agentevents":                            {},
	} {
		assert.Equal(t, want, transport.AddressOf(topic), topic)
	}
}
