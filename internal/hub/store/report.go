package store

import (
	"bytes"
	"encoding/json"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// NewReport hashes and encodes a status that has come off the wire. Call it before the transaction, since only one runs at a time.
func NewReport(s bundle.Status) (Report, error) {
	encoded, err := json.Marshal(s.Work)
	if err != nil {
		return Report{}, err
	}
	return Report{Version: s.Version, Sequence: s.Sequence, Hash: quickjson.SortedHash(encoded), Status: s.Work, encoded: encoded}, nil
}

// marshalPayload gives what [json.Marshal] does.
func marshalPayload(payload any) ([]byte, error) {
	if r, isReport := payload.(Report); isReport {
		return marshalAround(&r, &r)
	}
	return json.Marshal(payload)
}

// marshalAround marshals a value that holds a report, without encoding its status again. That is empty meanwhile.
func marshalAround(value any, r *Report) ([]byte, error) {
	if r.encoded == nil {
		return json.Marshal(value)
	}
	status := r.Status
	r.Status = workv1.ManifestWorkStatus{}
	data, err := json.Marshal(value)
	r.Status = status
	// No text can hold this, since its quotes would be escaped.
	const key, empty = `"status":`, `{"resourceStatus":{}}`
	before, after, _ := bytes.Cut(data, []byte(key+empty))
	return bytes.Join([][]byte{before, []byte(key), r.encoded, after}, nil), err
}
