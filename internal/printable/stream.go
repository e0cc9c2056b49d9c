package printable

import (
	"fmt"
	"io"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Stream returns a writer that escapes the control characters in what it is given, but for
// newlines and tabs. It spells them as JSON does, so JSON that passes it has the same value.
// It is safe for concurrent use.
func Stream(w io.Writer) io.Writer { return &stream{w: w} }

type stream struct {
	w  io.Writer
	mu sync.Mutex
	// rest is the start of a character that the last write cut in two.
	rest []byte
}

func (s *stream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rest = append(s.rest, p...)
	escaped := make([]byte, 0, len(s.rest))
	for utf8.FullRune(s.rest) {
		r, size := utf8.DecodeRune(s.rest)
		if s.rest = s.rest[size:]; r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = utf8.AppendRune(escaped, r)
		}
	}
	if _, err := s.w.Write(escaped); err != nil {
		return 0, err
	}
	return len(p), nil
}
