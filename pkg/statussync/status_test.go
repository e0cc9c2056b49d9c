package statussync_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
	"github.com/spokewire/spokewire/test/fixture"
)

const deployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {paused: false, ratio: 0.5, args: [a, b]},
	status: {replicas: 3, readyReplicas: 0, conditions: [{type: Available, status: "False"}]}}`

// input is a bundle of one live object, with the given feedback rules.
func input(manifest, rules string) statussync.Input {
	live := fixture.Object(manifest)
	return statussync.Input{
		Spec:    fixture.Spec("shop", 7, fixture.Work(`manifestConfigs: [{resourceIdentifier: {resource: things, name: "*"}, feedbackRules: [`+rules+`]}]`)),
		Objects: []statussync.Object{{Meta: workv1.ManifestResourceMeta{Kind: live.GetKind(), Resource: "things", Name: live.GetName()}, Live: live}},
		Now:     fixture.Time,
	}
}

func paths(list string) string { return `{type: JSONPaths, jsonPaths: [` + list + `]}` }

func feedbackOf(in statussync.Input) ([]workv1.FeedbackValue, *metav1.Condition) {
	manifest := statussync.Build(in).ResourceStatus.Manifests[0]
	return manifest.StatusFeedbacks.Values, meta.FindStatusCondition(manifest.Conditions, "StatusFeedbackSynced")
}

func ExampleBuild() {
	status := statussync.Build(statussync.Input{
		Spec: bundle.Spec{Header: bundle.Header{Version: 3}},
		Objects: []statussync.Object{{
			Meta:     workv1.ManifestResourceMeta{Kind: "ConfigMap", Resource: "configmaps", Namespace: "shop", Name: "pages"},
			ApplyErr: errors.New(`namespaces "shop" not found`),
		}},
		Now: time.Now(),
	})
	for _, c := range status.Conditions {
		fmt.Println(c.Type, c.Status, c.ObservedGeneration, c.Message)
	}
	// Output:
	// Applied False 3 ConfigMap shop/pages: namespaces "shop" not found
	// Available False 3 ConfigMap shop/pages: Does not exist
	// Healthy False 3 ConfigMap shop/pages: Resource not found
}

func TestBundleConditions(t *testing.T) {
	failure := errors.New("boom")
	for name, tc := range map[string]struct {
		change func(*statussync.Input)
		want   string
	}{
		"all is well":        {func(*statussync.Input) {}, "True True"},
		"an update failed":   {func(in *statussync.Input) { in.Objects[0].ApplyErr = failure }, "False True"},
		"pruning failed":     {func(in *statussync.Input) { in.Err = failure }, "False True"},
		"nothing was tried":  {func(in *statussync.Input) { in.Err, in.Objects = failure, nil }, "False Unknown"},
		"an object has gone": {func(in *statussync.Input) { in.Objects[0].Live = nil }, "True False"},
		"a read failed":      {func(in *statussync.Input) { in.Objects[0].Live, in.Objects[0].ReadErr = nil, failure }, "True Unknown"},
		"an unknown kind":    {func(in *statussync.Input) { in.Objects[0] = statussync.Object{ApplyErr: failure} }, "False Unknown"},
	} {
		in := input(deployment, "")
		tc.change(&in)
		conditions := statussync.Build(in).Conditions
		assert.Equal(t, tc.want, fmt.Sprintf("%s %s", meta.FindStatusCondition(conditions, "Applied").Status, meta.FindStatusCondition(conditions, "Available").Status), name)
	}
}

func TestNoChangeGivesAnEqualStatus(t *testing.T) {
	in := input(deployment, `{type: WellKnownStatus}`)
	in.Previous = statussync.Build(in)
	in.Now = in.Now.Add(time.Hour)
	assert.Equal(t, in.Previous, statussync.Build(in))

	in.Objects[0].Live = nil
	conditions := statussync.Build(in).Conditions
	assert.Equal(t, fixture.Time, meta.FindStatusCondition(conditions, "Applied").LastTransitionTime.Time)
	assert.Equal(t, in.Now, meta.FindStatusCondition(conditions, "Available").LastTransitionTime.Time)
}

func TestFeedbackKeepsTypesAndLeavesOutWhatIsMissing(t *testing.T) {
	values, synced := feedbackOf(input(deployment, `{type: WellKnownStatus}, `+paths(`
		{name: paused, path: .spec.paused}, {name: missing, path: .spec.nothing}, {name: ratio, path: .spec.ratio}, {name: args, path: ".spec.args[*]"},
		{name: available, path: '.status.conditions[?(@.type=="Available")].status'}`)))
	assert.Equal(t, fixture.Parse[[]workv1.FeedbackValue](`
- {name: ReadyReplicas, fieldValue: {type: Integer, integer: 0}}
- {name: Replicas, fieldValue: {type: Integer, integer: 3}}
- {name: paused, fieldValue: {type: Boolean, boolean: false}}
- {name: ratio, fieldValue: {type: JsonRaw, jsonRaw: "0.5"}}
- {name: args, fieldValue: {type: JsonRaw, jsonRaw: '["a","b"]'}}
- {name: available, fieldValue: {type: String, string: "False"}}`), values)
	assert.Equal(t, metav1.ConditionTrue, synced.Status)
}

func TestARuleThatFailsLeavesTheOthers(t *testing.T) {
	thing := `{apiVersion: v1, kind: Thing, metadata: {name: a}, large: [` + strings.Repeat("x", 1024) + `]}`
	for rule, cause := range map[string]string{
		`{type: WellKnownStatus}`:                       "not Thing",
		paths(`{name: bad, path: "["}`):                 "bad: not a JSONPath",
		paths(`{name: large, path: .large}`):            "large: the value has more than 1024 bytes",
		paths(`{name: old, version: v2, path: .large}`): "old: the path is for version v2",
	} {
		values, synced := feedbackOf(input(thing, rule+", "+paths(`{name: kind, path: .kind}`)))
		require.Len(t, values, 1, rule)
		assert.Equal(t, metav1.ConditionFalse, synced.Status)
		assert.Contains(t, synced.Message, cause)
	}
}

func TestSecretDataNeedsPermission(t *testing.T) {
	const secret = `{apiVersion: v1, kind: Secret, data: {key: aHVudGVyMg==},
		metadata: {name: a, annotations: {kubectl.kubernetes.io/last-applied-configuration: aHVudGVyMg==}}}`
	for _, path := range []string{".data.key", ".data", ".*", "..key", ".metadata.annotations"} {
		for _, allowed := range []bool{false, true} {
			in := input(secret, paths(fmt.Sprintf(`{name: a, path: %q}`, path)))
			in.AllowSecretData = allowed
			status := statussync.Build(in)
			encoded, err := json.Marshal(status)
			require.NoError(t, err)
			assert.Equal(t, allowed, strings.Contains(string(encoded), "aHVudGVyMg=="), path)
		}
	}
}

func TestAnAnnotationThatMayHoldASecretsDataIsHidden(t *testing.T) {
	secret := fmt.Sprintf(`{apiVersion: v1, kind: Secret, data: {config: %s}, metadata: {name: a, annotations: {
		issuer: letsencrypt, part: long-password, whole: "was user:long-password@host", json: '{"a": 1}', packed: %s, example.com/applied: H4sI}}}`,
		base64.StdEncoding.EncodeToString([]byte("user:long-password@host")), strings.Repeat("H", 101))
	values, _ := feedbackOf(input(secret, paths(`{name: a, path: .metadata.annotations}`)))
	assert.JSONEq(t, `{"issuer": "letsencrypt"}`, *values[0].Value.JsonRaw)
}

func TestALongMessageKeepsBothEnds(t *testing.T) {
	message := statussync.Refused(1, errors.New("subject"+strings.Repeat("ü", 5000)+"cause"), fixture.Time).Conditions[0].Message
	assert.Less(t, len(message), 1100)
	assert.True(t, utf8.ValidString(message))
	assert.Regexp(t, "subject.*cause$", message)
}

func TestDeletedStandsAlone(t *testing.T) {
	deleting := statussync.Deleting(statussync.Build(input(deployment, "")), 8, "waiting", fixture.Time)
	assert.True(t, fixture.Holds(deleting.Conditions, workv1.WorkDeleting, 8))
	assert.False(t, bundle.Status{Work: deleting}.IsDeleted())

	deleted := statussync.Deleted(deleting, fixture.Time)
	assert.True(t, bundle.Status{Work: deleted}.IsDeleted())
	assert.Len(t, deleted.Conditions, 1)
}
