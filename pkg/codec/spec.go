package codec

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// Spec carries one version of a bundle, or its deletion, from a source to an agent. A deletion
// with a digest may carry the rules that say what to keep, and never carries manifests.
type Spec struct {
	bundle.Spec
	// Action defaults to Delete for a deletion and to Update otherwise.
	Action Action
}

type specPayload struct {
	Manifests       []workv1.Manifest             `json:"manifests"`
	DeleteOption    *workv1.DeleteOption          `json:"deleteOption,omitempty"`
	ManifestConfigs []workv1.ManifestConfigOption `json:"manifestConfigs,omitempty"`
	// OCM spells it this way on the wire, and ignores "executor".
	Executor *workv1.ManifestWorkExecutor `json:"executer,omitempty"`
}

func (s Spec) encode() (event.Event, error) {
	action := Update
	if s.IsDelete() {
		action = Delete
	}
	e := newEvent(subresourceSpec, cmp.Or(s.Action, action), s.Source, s.Cluster, s.Time)
	if err := encodeHeader(&e, s.Header, metav1.ObjectMeta{}); err != nil {
		return e, err
	}
	if s.IsDelete() {
		e.SetExtension(extDeletionTimestamp, s.DeletedAt.UTC())
		if s.Work.Workload.Manifests = []workv1.Manifest{}; s.Digest() == "" || (s.Work.DeleteOption == nil && len(s.Work.ManifestConfigs) == 0) {
			return e, nil
		}
	}
	return withPayload(e, specPayload{s.Work.Workload.Manifests, s.Work.DeleteOption, s.Work.ManifestConfigs, s.Work.Executor})
}

func decodeSpec(e event.Event, action Action) (Message, error) {
	header, err := decodeHeader(e, e.Source())
	if err != nil {
		return nil, err
	}
	s := Spec{Spec: bundle.Spec{Header: header, Time: e.Time()}, Action: action}

	if _, deleted := extensions(e)[extDeletionTimestamp]; deleted {
		text := extension(e, extDeletionTimestamp)
		if s.DeletedAt, err = time.Parse(time.RFC3339Nano, text); err != nil || s.DeletedAt.IsZero() {
			return nil, fmt.Errorf("extension %s is %.40q, not an RFC 3339 time", extDeletionTimestamp, text)
		}
		if err := checkTime("extension "+extDeletionTimestamp, s.DeletedAt); err != nil {
			return nil, err
		}
	}

	var payload specPayload
	if err := decodePayload(e, &payload); s.IsDelete() {
		// Maestro's payload, which has manifests, is not read: the last spec governs.
		if err != nil || s.Digest() == "" || len(payload.Manifests) > 0 || (payload.DeleteOption == nil && len(payload.ManifestConfigs) == 0) {
			return s, nil
		}
		payload.Manifests = nil
	} else if err != nil {
		return nil, err
	}
	s.Work = workv1.ManifestWorkSpec{
		Workload:        workv1.ManifestsTemplate{Manifests: payload.Manifests},
		DeleteOption:    payload.DeleteOption,
		ManifestConfigs: payload.ManifestConfigs,
		Executor:        payload.Executor,
	}
	return s, nil
}
