// Package quickjson reads, writes and hashes the JSON of statuses and objects, which is most of what a busy hub or agent does.
package quickjson

import (
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Lenient lets pass what Kubernetes' decoder does.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var options = json.JoinOptions(Lenient, json.WithUnmarshalers(json.UnmarshalFromFunc(unmarshalTime)))

// Unmarshal takes what Kubernetes' case-sensitive decoder does, in about half the time.
func Unmarshal(data []byte, into any) error { return json.Unmarshal(data, into, options) }

var strict = json.JoinOptions(options, json.RejectUnknownMembers(true), jsontext.AllowDuplicateNames(false))

// UnmarshalStrict refuses a field that is unknown or repeated.
func UnmarshalStrict(data []byte, into any) error { return json.Unmarshal(data, into, strict) }

// Decode is [Unmarshal] for the next value of a stream.
func Decode(from *jsontext.Decoder, into any) error { return json.UnmarshalDecode(from, into, options) }

var forObjects = json.JoinOptions(Lenient, json.Deterministic(true), json.FormatNilMapAsNull(true), json.FormatNilSliceAsNull(true))

// MarshalObject writes an unstructured object with its keys sorted, so that alike objects compress well.
func MarshalObject(object map[string]any) ([]byte, error) {
	return json.Marshal(object, forObjects)
}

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
