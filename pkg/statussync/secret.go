package statussync

import (
	"encoding/base64"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	messageSecretData = "a Secret's data is reported only if the agent is started with --allow-secret-feedback"
	// A value shorter than this is in many an annotation by chance.
	tellingBytes = 8
	// A longer annotation may be a copy in an encoding of its own, such as gzip.
	plainBytes = 100
)

// visible returns what rules may read of an object. Of a Secret that is neither its data
// nor an annotation in which a tool may have copied it.
func (b *builder) visible(live *unstructured.Unstructured) (_ *unstructured.Unstructured, hidesData bool) {
	if b.AllowSecretData || kindOf(live) != secretKind {
		return live, false
	}
	data, _, _ := unstructured.NestedStringMap(live.Object, "data")
	annotations := live.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, text string) bool {
		return strings.Contains(key, "applied") || len(text) > plainBytes || strings.Contains(text, "{") || overlapsAny(text, data)
	})
	secret := live.DeepCopy()
	delete(secret.Object, "data")
	if annotations != nil {
		secret.SetAnnotations(annotations)
	}
	return secret, true
}

func overlapsAny(text string, data map[string]string) bool {
	quotes := func(whole, part string) bool { return len(part) >= tellingBytes && strings.Contains(whole, part) }
	for _, encoded := range data {
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		if quotes(text, encoded) || quotes(text, string(plain)) || quotes(string(plain), text) {
			return true
		}
	}
	return false
}
