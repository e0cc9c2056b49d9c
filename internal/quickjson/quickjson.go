// Package quickjson reads and hashes the JSON of statuses, which is most of what a busy hub does.
package quickjson

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var options = json.JoinOptions(
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true),
	json.WithUnmarshalers(json.UnmarshalFromFunc(unmarshalTime)),
)

// Unmarshal takes what Kubernetes' case-sensitive decoder does, in about half the time.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, options) }

// unmarshalTime spares each of a status's dozens of times a decoder of its own. It keeps only whole seconds, as writing one does.
func unmarshalTime(decoder *jsontext.Decoder, into *metav1.Time) error {
	token, err := decoder.ReadToken()
	if *into = (metav1.Time{}); err != nil || token.Kind() == jsontext.KindNull {
		return err
	}
	parsed, err := time.Parse(time.RFC3339, token.String())
	into.Time = parsed.Truncate(time.Second).Local()
	return err
}
