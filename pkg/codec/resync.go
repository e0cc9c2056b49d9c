package codec

import (
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

// SpecResync is an agent's request for the specs that it lacks.
type SpecResync struct {
	Agent   string
	Cluster string
	Time    time.Time
	// Held must be complete: a source sends every bundle that is not listed.
	Held []HeldVersion
}

// HeldVersion is the version of a bundle that an agent holds.
type HeldVersion struct {
	ID      string `json:"resourceID"`
	Version int64  `json:"resourceVersion"`
}

// StatusResync is a source's request for the statuses that it lacks.
type StatusResync struct {
	Source string
	// Cluster is empty in a broadcast.
	Cluster string
	Time    time.Time
	// Known may be split over several requests. An empty list asks for every status.
	Known []KnownStatus
}

// KnownStatus is the [StatusHash] of the status that a source has for a bundle.
type KnownStatus struct {
	ID   string `json:"resourceID"`
	Hash string `json:"statusHash"`
}

type specResyncPayload struct {
	Held []HeldVersion `json:"resourceVersions"`
}

type statusResyncPayload struct {
	Known []KnownStatus `json:"statusHashes"`
}

func (r SpecResync) encode() (event.Event, error) {
	e := newEvent(subresourceSpec, resyncRequest, r.Agent, r.Cluster, r.Time)
	return withPayload(e, specResyncPayload{append([]HeldVersion{}, r.Held...)})
}

func (r StatusResync) encode() (event.Event, error) {
	e := newEvent(subresourceStatus, resyncRequest, r.Source, r.Cluster, r.Time)
	return withPayload(e, statusResyncPayload{append([]KnownStatus{}, r.Known...)})
}

func decodeSpecResync(e event.Event) (Message, error) {
	cluster := extension(e, extClusterName)
	if cluster == "" {
		return nil, fmt.Errorf("extension %s is missing", extClusterName)
	}
	var payload specResyncPayload
	if err := decodePayload(e, &payload); err != nil {
		return nil, err
	}
	return SpecResync{Agent: e.Source(), Cluster: cluster, Time: e.Time(), Held: payload.Held}, nil
}

func decodeStatusResync(e event.Event) (Message, error) {
	var payload statusResyncPayload
	if err := decodePayload(e, &payload); err != nil {
		return nil, err
	}
	return StatusResync{Source: e.Source(), Cluster: extension(e, extClusterName), Time: e.Time(), Known: payload.Known}, nil
}
