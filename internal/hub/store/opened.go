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

func (o *openedBlobs) open(key hashKey, blob eventlog.Blob) (stored, error) {
	if blob.Encoding != sealedEncoding {
		return key.open(blob)
	}
	sum := maphash.Bytes(o.seed, blob.Data)
	o.mu.Lock()
	known, isKnown := o.byHash[blob.Hash]
	o.mu.Unlock()
	if isKnown && known.sum == sum {
		return stored{content: bytes.Clone(known.content)}, nil
	}
	s, err := key.open(blob)
	if err == nil {
		o.put(blob.Hash, openedBlob{sum, bytes.Clone(s.content)})
	}
	return s, err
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
