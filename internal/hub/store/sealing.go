package store

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// The encodings of a blob, beside [eventlog.Erased], which is a sealed remnant.
const (
	// plainEncoding is for a manifest without a Secret, and for every blob before format 6.
	plainEncoding  = "identity"
	sealedEncoding = "jwe"
	// toBeSealed is that of a blob on its way to [Store.sealEach], and is never stored.
	toBeSealed = ""
)

// remnant is what an erasure leaves of a blob. It is sealed, and names its blob and its event, so that only a hub can make one.
type remnant struct {
	Hash    string `json:"hash"`
	Event   int64  `json:"event"`
	Content []byte `json:"content"`
}

// stored is the content of a blob.
type stored struct {
	content []byte
	// erasedBy is the number of the event that has put marks in place of some values, or 0.
	erasedBy int64
}

// seal returns a blob whose data is a compact JWE.
func (k *hashKey) seal(hash, encoding string, content []byte) (eventlog.Blob, error) {
	encrypter, err := jose.NewEncrypter(jose.A256GCM, jose.Recipient{Algorithm: jose.DIRECT, Key: k.sealing}, nil)
	if err != nil {
		return eventlog.Blob{}, err
	}
	sealed, err := encrypter.Encrypt(content)
	if err != nil {
		return eventlog.Blob{}, err
	}
	text, err := sealed.CompactSerialize()
	return eventlog.Blob{Hash: hash, Encoding: encoding, KeyID: k.id, Data: []byte(text)}, err
}

func (k *hashKey) sealRemnant(r remnant) (eventlog.Blob, error) {
	data, err := json.Marshal(r)
	if err != nil {
		return eventlog.Blob{}, err
	}
	return k.seal(r.Hash, eventlog.Erased, data)
}

func (k *hashKey) decrypt(data []byte) ([]byte, error) {
	sealed, err := jose.ParseEncryptedCompact(string(data), []jose.KeyAlgorithm{jose.DIRECT}, []jose.ContentEncryption{jose.A256GCM})
	if err != nil {
		return nil, err
	}
	return sealed.Decrypt(k.sealing)
}

// open checks that the blob is what its hash stands for.
func (k *hashKey) open(blob eventlog.Blob) (s stored, err error) {
	switch s.content = blob.Data; blob.Encoding {
	case plainEncoding:
	case sealedEncoding:
		if s.content, err = k.decrypt(blob.Data); err != nil {
			return stored{}, fmt.Errorf("blob %s cannot be decrypted%s", blob.Hash, restoreAdvice)
		}
	case eventlog.Erased:
		var r remnant
		data, err := k.decrypt(blob.Data)
		if errors.Join(err, json.Unmarshal(data, &r)) != nil || r.Hash != blob.Hash {
			return stored{}, fmt.Errorf("blob %s is marked as erased, and no erasure has done that%s", blob.Hash, restoreAdvice)
		}
		return stored{r.Content, r.Event}, nil
	default:
		return stored{}, fmt.Errorf("blob %s has the unknown encoding %q; upgrade the hub", blob.Hash, blob.Encoding)
	}
	if k.blob(s.content).Hash != blob.Hash {
		return stored{}, fmt.Errorf("blob %s fails its hash%s", blob.Hash, restoreAdvice)
	}
	return s, nil
}
