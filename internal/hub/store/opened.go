package store

import (
	"bytes"
	"hash/maphash"
	"sync"

	"github.com/spokewire/spokewire/internal/eventlog"
)

// maxOpenedBytes has room for the largest bundle, and the values of a large fleet.
const maxOpenedBytes = 16 << 20

// openedBlobs spares decrypting a blob for each cluster that shares it, and a cluster's values for each of its statuses. An entry
// counts only for the very bytes that it was made from, so it hides neither damage nor an erasure. It starts afresh when it is full.
type openedBlobs struct {
	seed maphash.Seed

	mu     sync.Mutex
	byHash map[string]openedBlob
	bytes  int
}

type openedBlob struct {
	sum     uint64
	content []byte
}

func newOpenedBlobs() *openedBlobs {
	return &openedBlobs{seed: maphash.MakeSeed(), byHash: map[string]openedBlob{}}
}

func (o *openedBlobs) open(key *hashKey, blob eventlog.Blob) (stored, error) {
	if blob.Encoding != sealedEncoding {
		return key.open(blob)
	}
	sum := maphash.Bytes(o.seed, blob.Data)
	if known, isKnown := o.get(blob.Hash); isKnown && known.sum == sum {
		return stored{content: bytes.Clone(known.content)}, nil
	}
	s, err := key.open(blob)
	if err == nil {
		o.put(blob.Hash, openedBlob{sum, bytes.Clone(s.content)})
	}
	return s, err
}

// seal spares decrypting a new blob for the answer to its write. An entry that is there stays, since so does a stored blob.
func (o *openedBlobs) seal(key *hashKey, plain eventlog.Blob) (eventlog.Blob, error) {
	sealed, err := key.seal(plain.Hash, sealedEncoding, plain.Data)
	if _, isKnown := o.get(plain.Hash); err == nil && !isKnown {
		o.put(plain.Hash, openedBlob{maphash.Bytes(o.seed, sealed.Data), bytes.Clone(plain.Data)})
	}
	return sealed, err
}

func (o *openedBlobs) get(hash string) (_ openedBlob, isKnown bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	blob, isKnown := o.byHash[hash]
	return blob, isKnown
}

func (o *openedBlobs) put(hash string, blob openedBlob) {
	const bytesPerEntry = 160
	size := bytesPerEntry + len(blob.content)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.bytes += size; o.bytes > maxOpenedBytes {
		o.byHash, o.bytes = map[string]openedBlob{}, size
	}
	o.byHash[hash] = blob
}

func (o *openedBlobs) clear() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byHash, o.bytes = map[string]openedBlob{}, 0
}
