package mqtt_test

import (
	"fmt"

	"github.com/spokewire/spokewire/pkg/transport/mqtt"
)

func ExampleNew() {
	config, err := mqtt.LoadConfig("../../../deploy/mosquitto/mqtt.yaml")
	if err != nil {
		panic(err)
	}
	client, err := mqtt.New(config, mqtt.Options{ClientID: "example"})
	if err != nil {
		panic(err)
	}
	// client.Run would connect, and keep a subscription up until its context ends.
	fmt.Println(config.Topics.AgentEvents, client.Connected())
	// Output: sources/hub/clusters/+/agentevents false
}
