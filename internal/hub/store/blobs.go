package store

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
)

const (
	plainEncoding = "identity"
	restoreAdvice = ": the log is damaged; restore it from a backup"
)

// hashKey keys every hash of content, so that a hash gives no way to guess a Secret.
type hashKey []byte

func (k hashKey) sum(purpose string, content []byte) string {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil))
}

func (k hashKey) id() string { return k.sum("key id", nil)[:16] }

func (k hashKey) blob(data []byte) eventlog.Blob {
	return eventlog.Blob{Hash: k.sum("blob", data), Encoding: plainEncoding, Data: data}
}

// RedactionKey keeps the tokens of Secret values the same from one answer of this hub to the next.
func (s *Store) RedactionKey() []byte { return []byte(s.key.sum("redaction", nil)) }

// digest covers what a revision tells the agent, but not its number or time.
func (k hashKey) digest(r Revision) (string, error) {
	content, err := json.Marshal(Revision{Delete: r.Delete, Labels: r.Labels, Manifests: r.Manifests, Options: r.Options, Values: r.Values})
	return k.sum("digest", content)[:32], err
}

// splitSpec takes the manifests out of a spec, as blobs.
func (k hashKey) splitSpec(work workv1.ManifestWorkSpec) (Revision, []eventlog.Blob, error) {
	r := Revision{Options: work}
	r.Options.Workload.Manifests = nil
	var blobs []eventlog.Blob
	for _, m := range work.Workload.Manifests {
		data, err := canonicalJSON(m.Raw)
		if err != nil {
			return Revision{}, nil, err
		}
		blob := k.blob(data)
		blobs, r.Manifests = append(blobs, blob), append(r.Manifests, blob.Hash)
	}
	return r, blobs, nil
}

// canonicalJSON sorts keys and drops spacing. Numbers keep every digit.
func canonicalJSON(data []byte) ([]byte, error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var tree any
	if err := decoder.Decode(&tree); err != nil {
		return nil, err
	}
	return json.Marshal(tree)
}

func (t *Tx) putBlobs(blobs []eventlog.Blob) error {
	for _, blob := range blobs {
		if err := t.log.PutBlob(blob); err != nil {
			return err
		}
	}
	return nil
}

func (v view) blob(hash string) ([]byte, error) {
	blob, err := v.reader.Blob(hash)
	if err != nil {
		return nil, fmt.Errorf("blob %s: %w", hash, err)
	}
	if blob.Encoding != plainEncoding {
		return nil, fmt.Errorf("blob %s has the unknown encoding %q; upgrade the hub", hash, blob.Encoding)
	}
	if v.key.blob(blob.Data).Hash != hash {
		return nil, fmt.Errorf("blob %s fails its hash%s", hash, restoreAdvice)
	}
	return blob.Data, nil
}

func (v view) joinSpec(r Revision) (workv1.ManifestWorkSpec, error) {
	work := r.Options
	work.Workload.Manifests = make([]workv1.Manifest, len(r.Manifests))
	for i, hash := range r.Manifests {
		data, err := v.blob(hash)
		if err != nil {
			return workv1.ManifestWorkSpec{}, err
		}
		work.Workload.Manifests[i].Raw = data
	}
	bindings, err := jsonBlob[placeholder.Bindings](v, r.Values)
	if err != nil || r.Values == "" {
		return work, err
	}
	return work, fillManifests(work.Workload.Manifests, bindings)
}
