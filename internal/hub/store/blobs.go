package store

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/internal/redact"
)

const restoreAdvice = ": the log is damaged; restore it from a backup"

// hashKey keys every hash of content, so that a hash gives no way to guess a Secret.
type hashKey struct {
	secret []byte
	// id names the key in the log, and sealing is the one that it derives for encryption.
	id      string
	sealing []byte
}

func newHashKey(secret []byte) *hashKey {
	k := &hashKey{secret: secret}
	k.id = k.sum("key id", nil)[:16]
	k.sealing, _ = hex.DecodeString(k.sum("blob encryption", nil)) // It was just encoded.
	return k
}

func (k *hashKey) sum(purpose string, content []byte) string {
	mac := hmac.New(sha256.New, k.secret)
	mac.Write([]byte(purpose + "\x00"))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil))
}

func (k *hashKey) blob(data []byte) eventlog.Blob {
	return eventlog.Blob{Hash: k.sum("blob", data), Encoding: toBeSealed, Data: data}
}

// RedactionKey keeps the tokens of Secret values the same from one answer of this hub to the next.
func (s *Store) RedactionKey() []byte { return []byte(s.key.sum("redaction", nil)) }

// digest covers what a revision tells the agent, but not its number or time.
func (k *hashKey) digest(r Revision) (string, error) {
	content, err := json.Marshal(Revision{Delete: r.Delete, Labels: r.Labels, Manifests: r.Manifests, Options: r.Options, Values: r.Values})
	return k.sum("digest", content)[:32], err
}

// splitSpec takes the manifests out of a spec, as blobs.
func (k *hashKey) splitSpec(work workv1.ManifestWorkSpec) (Revision, []eventlog.Blob, error) {
	r := Revision{Options: work}
	r.Options.Workload.Manifests = nil
	var blobs []eventlog.Blob
	for _, m := range work.Workload.Manifests {
		data, err := canonicalJSON(m.Raw)
		if err != nil {
			return Revision{}, nil, err
		}
		blob := k.blob(data)
		if !redact.MayHoldSecret(data) { // To encrypt them all would double the time that a large bundle takes.
			blob.Encoding = plainEncoding
		}
		blobs, r.Manifests = append(blobs, blob), append(r.Manifests, blob.Hash)
	}
	return r, blobs, nil
}

// sealEach encrypts each that is not known to be free of Secrets, unless that is done.
func (s *Store) sealEach(blobs []eventlog.Blob) (sealed []eventlog.Blob, err error) {
	sealed = slices.Clone(blobs)
	for i := 0; err == nil && i < len(blobs); i++ {
		if blobs[i].Encoding == toBeSealed {
			sealed[i], err = s.opened.seal(s.key, blobs[i])
		}
	}
	return sealed, err
}

// putBlobs seals them first.
func (t *Tx) putBlobs(blobs []eventlog.Blob) error {
	sealed, err := t.sealEach(blobs)
	for i := 0; err == nil && i < len(sealed); i++ {
		err = t.log.PutBlob(sealed[i])
	}
	return err
}

func (v view) stored(hash string) (stored, error) {
	blob, err := v.reader.Blob(hash)
	if err != nil {
		return stored{}, fmt.Errorf("blob %s: %w", hash, err)
	}
	return v.opened.open(v.key, blob)
}

// blob returns marks in place of values that were erased.
func (v view) blob(hash string) ([]byte, error) {
	s, err := v.stored(hash)
	return s.content, err
}

// joinSpec is for showing a revision, which may be erased.
func (v view) joinSpec(r Revision) (workv1.ManifestWorkSpec, error) {
	work, _, err := v.join(r)
	return work, err
}

// join also returns the number of an event that has erased a part of the revision, or 0.
func (v view) join(r Revision) (work workv1.ManifestWorkSpec, erasedBy int64, _ error) {
	work = r.Options
	work.Workload.Manifests = make([]workv1.Manifest, len(r.Manifests))
	for i, hash := range r.Manifests {
		manifest, err := v.stored(hash)
		if err != nil {
			return workv1.ManifestWorkSpec{}, 0, err
		}
		work.Workload.Manifests[i].Raw, erasedBy = manifest.content, max(erasedBy, manifest.erasedBy)
	}
	if r.Values == "" {
		return work, erasedBy, nil
	}
	bindings, valuesErasedBy, err := decodeBlob[placeholder.Bindings](v, r.Values)
	if err == nil {
		err = fillManifests(work.Workload.Manifests, bindings)
	}
	return work, max(erasedBy, valuesErasedBy), err
}
