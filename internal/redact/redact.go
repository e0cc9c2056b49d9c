// Package redact replaces the values of Secrets with tokens.
//
// Equal values get equal tokens, so a change still shows. A token fits where its value did: an
// API server takes a redacted Secret if, and only if, the form of its values was right.
package redact

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
)

// prefix and the digits after it are valid base64.
const prefix = "REDACTED"

// Redactor makes tokens. A nil one redacts nothing.
type Redactor struct {
	newToken func(value []byte) string
	// picks, if set, limits it to some Secrets, which it erases.
	picks func(Name) bool
}

// token lets it show that a value was erased.
func (r *Redactor) token(value []byte) string {
	if r.picks == nil && bytes.Contains(value, []byte(erasedPrefix)) {
		if mark := erasedMark.Find(value); mark != nil {
			return string(mark)
		}
	}
	return r.newToken(value)
}

// Keyed returns a redactor whose tokens give no way to guess a value without the key. It is safe for concurrent use.
func Keyed(key []byte) *Redactor {
	const tokenBytes = 8
	return &Redactor{newToken: func(value []byte) string {
		mac := hmac.New(sha256.New, key)
		mac.Write(value)
		return fmt.Sprintf("%s%x", prefix, mac.Sum(nil)[:tokenBytes])
	}}
}

// Random is Keyed with a key that is kept nowhere.
func Random() *Redactor { return Keyed([]byte(rand.Text())) }

// Numbered returns a redactor that counts the values as it meets them, for people to read.
func Numbered() *Redactor {
	numbers := map[string]int{}
	return &Redactor{newToken: func(value []byte) string {
		if numbers[string(value)] == 0 {
			numbers[string(value)] = len(numbers) + 1
		}
		return fmt.Sprintf("%s%04d", prefix, numbers[string(value)])
	}}
}
