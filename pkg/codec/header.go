package codec

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/cloudevents/sdk-go/v2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	extResourceID        = "resourceid"
	extResourceVersion   = "resourceversion"
	extClusterName       = "clustername"
	extOriginalSource    = "originalsource"
	extSequenceID        = "sequenceid"
	extStatusHash        = "statushash"
	extDeletionTimestamp = "deletiontimestamp"
	extMetadata          = "metadata"
)

// Identify returns what can be read of the header of a spec event that [Decode]
// refuses, so that its source can be told. It reports whether the event names a bundle.
func Identify(e event.Event) (bundle.Header, bool) {
	if subresource, action := splitType(e); subresource != subresourceSpec || action == resyncRequest {
		return bundle.Header{}, false
	}
	h, _ := decodeHeader(e, e.Source())
	return h, h.Source != "" && h.ID != ""
}

// encodeHeader adds the header to an event, and its name, labels and annotations to metadata.
func encodeHeader(e *event.Event, h bundle.Header, metadata metav1.ObjectMeta) error {
	if h.ID == "" || h.Cluster == "" {
		return errors.New("a bundle needs an ID and a cluster")
	}
	e.SetExtension(extResourceID, h.ID)
	e.SetExtension(extResourceVersion, h.Version)
	if h.Name == "" && len(h.Labels) == 0 && len(h.Annotations) == 0 {
		return nil
	}
	metadata.Name, metadata.Labels, metadata.Annotations = h.Name, h.Labels, h.Annotations
	encoded, err := json.Marshal(metadata)
	e.SetExtension(extMetadata, string(encoded))
	return err
}

// decodeHeader fills in every field that it can, even when it returns an error.
func decodeHeader(e event.Event, source string) (bundle.Header, error) {
	h := bundle.Header{Source: source, Cluster: extension(e, extClusterName), ID: extension(e, extResourceID)}
	var errs []error
	if h.ID == "" {
		errs = append(errs, fmt.Errorf("extension %s is missing", extResourceID))
	}
	if h.Cluster == "" {
		errs = append(errs, fmt.Errorf("extension %s is missing", extClusterName))
	}
	version := extension(e, extResourceVersion)
	if n, err := strconv.ParseUint(version, 10, 31); err != nil {
		errs = append(errs, fmt.Errorf("extension %s is %.32q, not a number from 0 to 2147483647", extResourceVersion, version))
	} else {
		h.Version = int32(n)
	}
	if text := extension(e, extMetadata); text != "" {
		var metadata metav1.ObjectMeta
		if err := json.Unmarshal([]byte(text), &metadata); err != nil {
			errs = append(errs, fmt.Errorf("extension %s: %w", extMetadata, err))
		}
		h.Name, h.Labels, h.Annotations = metadata.Name, metadata.Labels, metadata.Annotations
	}
	return h, errors.Join(errs...)
}

// extension returns an extension as the text that binary mode carries, or "".
func extension(e event.Event, name string) string {
	text, err := types.Format(extensions(e)[name])
	if err != nil {
		return ""
	}
	return text
}

// extensions is for reading only. It spares the copy that the SDK makes at each call.
func extensions(e event.Event) map[string]any {
	if v1, isV1 := e.Context.(*event.EventContextV1); isV1 {
		return v1.Extensions
	}
	return e.Extensions()
}
