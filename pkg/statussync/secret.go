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
)

// visible returns what rules may read of an object. Of a Secret that is neither its data
// nor an annotation in which a tool has copied it.
func (b *builder) visible(live *unstructured.Unstructured) (_ *unstructured.Unstructured, hidesData bool) {
	if b.AllowSecretData || kindOf(live) != secretKind {
		return live, false
	}
	data, _, _ := unstructured.NestedStringMap(live.Object, "data")
	annotations := live.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, text string) bool {
		return strings.HasSuffix(key, "/last-applied-configuration") || strings.Contains(text, `"data":`) || strings.Contains(text, `"stringData":`) || quotesAny(text, data)
	})
	secret := live.DeepCopy()
	delete(secret.Object, "data")
	if annotations != nil {
		secret.SetAnnotations(annotations)
	}
	return secret, true
}

func quotesAny(text string, data map[string]string) bool {
	for _, encoded := range data {
		plain, _ := base64.StdEncoding.DecodeString(encoded)
		if (len(encoded) >= tellingBytes && strings.Contains(text, encoded)) || (len(plain) >= tellingBytes && strings.Contains(text, string(plain))) {
			return true
		}
	}
	return false
}
