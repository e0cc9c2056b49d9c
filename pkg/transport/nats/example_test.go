package nats_test

import (
	"fmt"

	"github.com/spokewire/spokewire/pkg/transport/nats"
)

func ExampleNew() {
	config, err := nats.LoadConfig("../../../deploy/nats/nats.yaml")
	if err != nil {
		panic(err)
	}
	client, err := nats.New(config, nats.Options{ClientID: "example"})
	if err != nil {
		panic(err)
	}
	// client.Run would connect, and keep a subscription up until its context ends.
	fmt.Println(config.Topics.AgentEvents, client.Connected())
	// Output: sources/hub/clusters/+/agentevents false
}
