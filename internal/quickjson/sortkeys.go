package quickjson

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"sync"
)

var sorters = sync.Pool{New: func() any { return new(keySorter) }}

// SortedHash takes what encoding/json has made of structs, and returns the SHA-256 of what it makes of the
// same values in maps. Decoding and encoding them again would be most of what a status costs either side.
func SortedHash(compact []byte) string {
	s := sorters.Get().(*keySorter)
	defer sorters.Put(s)
	s.in, s.out = compact, s.out[:0]
	s.value()
	sum := sha256.Sum256(s.out)
	return hex.EncodeToString(sum[:])
}

// keySorter copies valid JSON that has no spacing, and no escapes in its keys.
type keySorter struct {
	in, out, spare []byte
	// members has those of the objects that are open.
	members []member
}

// member is where a key with its value is in the output.
type member struct{ start, keyEnd, end int }

func (s *keySorter) copy(n int) {
	s.out, s.in = append(s.out, s.in[:n]...), s.in[n:]
}

func (s *keySorter) value() {
	switch s.in[0] {
	case '{':
		s.object()
	case '[':
		for s.copy(1); s.in[0] != ']'; s.comma() {
			s.value()
		}
		s.copy(1)
	case '"':
		s.text()
	default:
		s.copy(bytes.IndexAny(s.in, ",]}"))
	}
}

func (s *keySorter) comma() {
	if s.in[0] == ',' {
		s.copy(1)
	}
}

func (s *keySorter) text() {
	const invalidByte = `\ufffd` // Once decoded it is a valid character, which needs no escape.
	for s.copy(1); s.in[0] != '"'; {
		switch {
		case s.in[0] != '\\':
			plain := 1
			for s.in[plain] != '"' && s.in[plain] != '\\' {
				plain++
			}
			s.copy(plain)
		case bytes.HasPrefix(s.in, []byte(invalidByte)):
			s.out, s.in = append(s.out, "\ufffd"...), s.in[len(invalidByte):]
		default:
			s.copy(2)
		}
	}
	s.copy(1)
}

func (s *keySorter) object() {
	s.copy(1)
	outer, start := len(s.members), len(s.out)
	for ; s.in[0] != '}'; s.comma() {
		m := member{start: len(s.out)}
		s.text()
		m.keyEnd = len(s.out) - 1
		s.copy(1)
		s.value()
		m.end = len(s.out)
		s.members = append(s.members, m)
	}
	members := s.members[outer:]
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(s.out[a.start:a.keyEnd], s.out[b.start:b.keyEnd]) })
	s.spare = s.spare[:0]
	for _, m := range members {
		s.spare = append(append(s.spare, s.out[m.start:m.end]...), ',')
	}
	copy(s.out[start:], s.spare) // There is no room for the last comma.
	s.members = s.members[:outer]
	s.copy(1)
}
