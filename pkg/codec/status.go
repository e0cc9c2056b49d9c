package codec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// Status carries a bundle's whole status from an agent to its source. Take its
// Sequence from [NextSequence].
type Status struct {
	bundle.Status
	// Agent is the sender's client ID.
	Agent string
	Time  time.Time
	// Action defaults to Update.
	Action Action
}

type statusPayload struct {
	Conditions     []metav1.Condition         `json:"conditions"`
	ResourceStatus []workv1.ManifestCondition `json:"resourceStatus,omitempty"`
}

func (s Status) encode() (event.Event, error) {
	e := newEvent(subresourceStatus, cmp.Or(s.Action, Update), s.Agent, s.Cluster, s.Time)
	// A stock source rebuilds its ManifestWork from this metadata.
	metadata := metav1.ObjectMeta{Namespace: s.Cluster, UID: types.UID(s.ID), Generation: int64(s.Version)}
	if err := encodeHeader(&e, s.Header, metadata); err != nil {
		return e, err
	}
	hash, err := StatusHash(s.Work)
	if err != nil {
		return e, err
	}
	e.SetExtension(extOriginalSource, s.Source)
	e.SetExtension(extSequenceID, strconv.FormatInt(s.Sequence, 10))
	e.SetExtension(extStatusHash, hash)
	return withPayload(e, statusPayload{s.Work.Conditions, s.Work.ResourceStatus.Manifests})
}

func decodeStatus(e event.Event, action Action) (Message, error) {
	header, err := decodeHeader(e, extension(e, extOriginalSource))
	if err != nil {
		return nil, err
	}
	s := Status{Status: bundle.Status{Header: header}, Agent: e.Source(), Time: e.Time(), Action: action}
	sequence := extension(e, extSequenceID)
	if s.Sequence, err = strconv.ParseInt(sequence, 10, 64); err != nil {
		return nil, fmt.Errorf("extension %s is %.32q, not a 64-bit number", extSequenceID, sequence)
	}
	var payload statusPayload
	if err := decodePayloadWith(quickjson.Unmarshal, e, &payload); err != nil {
		return nil, err
	}
	s.Work.Conditions, s.Work.ResourceStatus.Manifests = payload.Conditions, payload.ResourceStatus
	if err := checkConditionTimes(s.Work); err != nil {
		return nil, err
	}
	return s, nil
}

// StatusHash returns OCM's hash of a status: SHA-256 of its JSON with keys sorted
// at every depth.
func StatusHash(status workv1.ManifestWorkStatus) (string, error) {
	inFieldOrder, err := json.Marshal(status)
	if err != nil {
		return "", err
	}
	return quickjson.SortedHash(inFieldOrder), nil
}
