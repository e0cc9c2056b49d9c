package redact_test

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

const (
	value   = "hunter22"
	encoded = "aHVudGVyMjI="
)

func TestNoValueOfASecretIsLeft(t *testing.T) {
	for name, document := range map[string]string{
		"data":                `{"kind":"Secret","data":{"a":"aHVudGVyMjI="}}`,
		"stringData":          `{"kind":"Secret","stringData":{"a":"hunter22"}}`,
		"plain text as data":  `{"kind":"Secret","data":{"a":"hunter22!"}}`,
		"no map":              `{"kind":"Secret","data":"hunter22"}`,
		"nested value":        `{"kind":"Secret","stringData":{"a":{"b":"hunter22"}}}`,
		"misspelt field":      `{"kind":"Secret","metadata":{},"stringdata":{"a":"hunter22"}}`,
		"misspelt kind":       `{"kind":"Secrte","metadata":{},"stringData":{"a":"hunter22"}}`,
		"lower-case kind":     `{"kind":"secret","data":{"a":"aHVudGVyMjI="}}`,
		"escaped kind":        `{"kind":"\u0053ecret","data":{"a":"aHVudGVyMjI="}}`,
		"kubectl's copy":      `{"kind":"Secret","metadata":{"annotations":{"last":"{\"data\":{\"old\":\"aHVudGVyMjI=\"}}"}}}`,
		"quoted annotation":   `{"kind":"Secret","metadata":{"annotations":{"note":"it is hunter22"}},"data":{"a":"aHVudGVyMjI="}}`,
		"inside another kind": `{"kind":"Policy","spec":{"objects":[{"kind":"Secret","data":{"a":"aHVudGVyMjI="}}]}}`,
		"copy on its holder":  `{"kind":"Policy","metadata":{"annotations":{"last":"{\"kind\":\"Secret\",\"data\":{\"a\":\"aHVudGVyMjI=\"}}"}},"spec":{"kind":"Secret","data":{}}}`,
		"list without kinds":  `{"kind":"SecretList","items":[{"data":{"a":"aHVudGVyMjI="}}]}`,
		"indented too far":    `{"kind":"Secret","metadata":{"name":"s","stringData":{"a":"hunter22"}}}`,
		"plural kind":         `{"kind":"Secrets","data":{"a":"aHVudGVyMjI="}}`,
		"copy on anything":    `{"metadata":{"annotations":{"original":"kind: Secret\nstringData: {a: hunter22}"}}}`,
		"cut off":             `{"kind":"Secret","data":{"a":"aHVudGVyMjI="`,
	} {
		redacted := redact.Random().JSON([]byte(document))
		assert.NotContains(t, string(redacted), value, name)
		assert.NotContains(t, string(redacted), encoded, name)
		assert.Equal(t, json.Valid([]byte(document)), json.Valid(redacted), name)
		assert.Equal(t, document, string((*redact.Redactor)(nil).JSON([]byte(document))), name)
	}
}

func TestWhatIsNoSecretKeepsEveryByte(t *testing.T) {
	for _, document := range []string{
		`{"kind": "ConfigMap", "data": {"secret": "x", "n": 12345678901234567890123}}`,
		`{"kind": "Gateway", "spec": {"certificateRefs": [{"kind": "Secret", "name": "tls"}]}}`,
	} {
		assert.Equal(t, document, string(redact.Random().JSON([]byte(document))))
	}
}

func TestATokenShowsAChangeAndFitsWhereItsValueDid(t *testing.T) {
	data := func(r *redact.Redactor, entries string) map[string]string {
		return fixture.Parse[struct {
			Kind string
			Data map[string]string
		}](string(r.JSON(fixture.JSON(`{kind: Secret, data: {` + entries + `}}`)))).Data
	}
	r := redact.Keyed([]byte("key"))
	tokens := data(r, `a: YQ==, same: YQ==, b: Yg==, empty: "", bad: "no base64", .dockerconfigjson: e30=`)
	assert.Equal(t, tokens["a"], tokens["same"])
	assert.NotEqual(t, tokens["a"], tokens["b"])
	assert.NotEqual(t, tokens["a"], data(redact.Random(), `a: YQ==`)["a"], "a token depends on the key")
	assert.Empty(t, tokens["empty"])
	for key, token := range tokens {
		decoded, err := base64.StdEncoding.DecodeString(token)
		assert.Equal(t, key == "bad", err != nil, key)
		assert.Equal(t, key == ".dockerconfigjson", json.Valid(decoded), key)
	}
	assert.Equal(t, map[string]string{"a": "REDACTED0001", "b": "REDACTED0002", "c": "REDACTED0001"}, data(redact.Numbered(), `a: YQ==, b: Yg==, c: YQ==`))
}

func TestWhatRulesHaveReadOfASecretIsRedactedInAnEvent(t *testing.T) {
	ruled := metav1.Condition{Type: "Valid", Reason: workv1.ConditionRuleEvaluated, Message: "the password is " + value}
	feedback := func(text string) workv1.StatusFeedbackResult {
		return workv1.StatusFeedbackResult{Values: []workv1.FeedbackValue{{Name: "a", Value: workv1.FieldValue{Type: workv1.String, String: &text}}}}
	}
	status := bundle.Status{Header: fixture.Spec("shop", 1, workv1.ManifestWorkSpec{}).Header}
	status.Annotations["kubectl.kubernetes.io/last-applied-configuration"] = `{"kind":"Secret","a":"` + encoded + `"}`
	refused := metav1.Condition{Type: "Applied", Message: ".stringData.pin: expected string, got &value.valueUnstructured{Value:" + value + "}"}
	status.Work.Conditions = []metav1.Condition{ruled, refused}
	ruled.Message += strings.Repeat(", and more than the bundle's message has room for", 30)
	nested := workv1.FieldValue{Type: workv1.JsonRaw, JsonRaw: new(`{"manifest":{"kind":"Secret","stringData":{"a":"` + value + `"}}}`)}
	status.Work.ResourceStatus.Manifests = []workv1.ManifestCondition{
		{ResourceMeta: workv1.ManifestResourceMeta{Kind: "Secret"}, StatusFeedbacks: feedback(encoded), Conditions: []metav1.Condition{ruled, refused}},
		{StatusFeedbacks: workv1.StatusFeedbackResult{Values: []workv1.FeedbackValue{{Name: "spec", Value: nested}}}},
		{ResourceMeta: workv1.ManifestResourceMeta{Kind: "ConfigMap"}, StatusFeedbacks: feedback("public")},
	}
	e, err := codec.Encode(codec.Status{Status: status, Agent: "agent"})
	require.NoError(t, err)
	original := e.String()

	redacted := redact.Random().Event(e)
	for _, hidden := range []string{value, encoded, e.Extensions()["statushash"].(string)} {
		assert.NotContains(t, redacted.String(), hidden)
	}
	assert.Equal(t, 1, strings.Count(redacted.String(), "public"))
	assert.Equal(t, 2, strings.Count(redacted.String(), ".stringData.pin: expected string"))
	assert.Equal(t, original, e.String())
	message, err := codec.Decode(redacted)
	require.NoError(t, err)
	assert.Equal(t, status.Digest(), message.(codec.Status).Digest())
}
