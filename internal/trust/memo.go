package trust

import (
	"crypto/sha256"
	"encoding/json"
	"sync"

	"k8s.io/utils/lru"
)

// Less than this fits into one chunk.
const minMemoBytes = 32 << 10

// Memo keeps large payloads as they were sealed. Sealed afresh, each attempt would be another
// event, whose chunks could not fill the gaps that a breaking link has left in the last.
type Memo struct {
	mu             sync.Mutex
	sealed         *lru.Cache
	held, maxBytes int
}

// NewMemo returns one that forgets what was used longest ago when it holds more than maxBytes.
func NewMemo(maxBytes int) *Memo {
	m := &Memo{maxBytes: maxBytes}
	m.sealed = lru.NewWithEvictionFunc(0, func(_ lru.Key, value any) { m.held -= len(value.([]byte)) })
	return m
}

func (m *Memo) remember(c Channel, payload []byte, seal func() ([]byte, error)) ([]byte, error) {
	if m == nil || len(payload) < minMemoBytes {
		return seal()
	}
	parties, _ := json.Marshal([]any{c.Enrolment, c.Peers}) // Texts cannot fail.
	key := [2][sha256.Size]byte{sha256.Sum256(parties), sha256.Sum256(payload)}
	if known, found := m.sealed.Get(key); found {
		return known.([]byte), nil
	}
	fresh, err := seal()
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sealed.Remove(key)
	m.sealed.Add(key, fresh)
	for m.held += len(fresh); m.held > m.maxBytes; {
		m.sealed.RemoveOldest()
	}
	return fresh, nil
}
