package store

import (
	"bytes"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/redact"
)

// wholeStatus is the content of the blob that [Report.Whole] refers to. It names its event
// so that no other shares it, and retention can remove the two together.
type wholeStatus struct {
	Stream  string                    `json:"stream"`
	Version int64                     `json:"version"`
	Status  workv1.ManifestWorkStatus `json:"status"`
}

// sealReport moves a status that tells of a Secret into a blob, and leaves the report with tokens for those values.
func (t *Tx) sealReport(r Report, stream string, version int64) (Report, error) {
	if !redact.Tells(r.Status) {
		return r, nil
	}
	redacted := redact.Keyed(t.RedactionKey()).Status(r.Status)
	if equality.Semantic.DeepEqual(redacted, r.Status) {
		return r, nil
	}
	blob, err := t.key.jsonBlob(wholeStatus{stream, version, r.Status})
	if err != nil {
		return r, err
	}
	r.Status, r.Whole, r.encoded = redacted, blob.Hash, nil
	return r, t.putBlobs([]eventlog.Blob{blob})
}

func (t *Tx) recordReport(b *Bundle, eventType string, r Report) error {
	r, err := t.sealReport(r, bundleStream+bundleKey(b.Cluster, b.Name), b.Events+1)
	if err != nil {
		return err
	}
	return t.changeBundle(b, eventType, r)
}

// withWholeStatus returns the bundle with its status as the agent sent it. That is only to be shown, never saved.
func (v view) withWholeStatus(b *Bundle) (*Bundle, error) {
	if b.Report.Whole == "" {
		return b, nil
	}
	whole, err := jsonBlob[wholeStatus](v, b.Report.Whole)
	if err != nil {
		return nil, fmt.Errorf("the status of bundle %s/%s: %w", b.Cluster, b.Name, err)
	}
	shown := *b
	shown.Report.Status, shown.Report.Whole = whole.Status, ""
	return &shown, nil
}

func isReport(e eventlog.Event) bool { return e.Type == BundleReported || e.Type == BundleDeleted }

// wholeOf returns the blob of an event's status, if it has one. It decodes no other.
func wholeOf(e eventlog.Event) (string, error) {
	var r struct {
		Whole string `json:"whole"`
	}
	// No text can hold this, since its quotes would be escaped.
	if !isReport(e) || !bytes.Contains(e.Data, []byte(`"whole":"`)) {
		return "", nil
	}
	err := json.Unmarshal(e.Data, &r)
	return r.Whole, err
}
