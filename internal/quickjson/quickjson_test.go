package quickjson_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/quickjson"
)

func FuzzUnmarshal(f *testing.F) {
	for _, seed := range []string{
		`null`, `[]`, `{} {}`, `{"Spec": 1, "unknown": [1e999]}`,
		`{"metadata": {"name": "a", "name": "b\ud800", "labels": {"a": null}, "creationTimestamp": null, "generation": 9007199254740993}}`,
		`{"metadata": {"generation": 1.0}}`, `{"metadata": {"generation": "1"}}`, `{"metadata": {"deletionTimestamp": {}}}`, `{"metadata": {"deletionTimestamp": ""}}`,
		`{"spec": {"workload": {"manifests": [{"kind": "Secret", "data": {"a": 1.10}}, null]}, "deleteOption": {"ttlSecondsAfterFinished": 0}}}`,
		`{"status": {"conditions": [{"message": "` + "\xff" + `", "lastTransitionTime": "2026-03-01T12:00:00.5+02:00"}, null], "resourceStatus": {"manifests": [{"conditions": []}]}}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got workv1.ManifestWork
		doubts, wantErr := kjson.UnmarshalStrict(data, &want, kjson.DisallowDuplicateFields)
		err := quickjson.Unmarshal(data, &got)
		if require.Equal(t, wantErr == nil, err == nil, "%v, and %v", wantErr, err); err != nil {
			return
		}
		wantText, wantErr := json.Marshal(want)
		gotText, err := json.Marshal(got)
		// The two merge the values of a repeated key differently.
		if require.Equal(t, wantErr == nil, err == nil); len(doubts) == 0 {
			require.Equal(t, string(wantText), string(gotText))
		}
	})
}

func FuzzUnmarshalObject(f *testing.F) {
	for _, seed := range []string{
		`null`, `[]`, `1`, `{} {}`, `{"a": [1,]}`, `{"a": [`, `{"a": 1e999}`, `{"a": "\ud800` + "\xff" + `", "a": true}`,
		`{"whole": [0, -0, 9223372036854775807], "not": [1.0, 1e3, 9223372036854775808], "empty": [{}, [], null, ""]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var want map[string]any
		wantErr := kjson.UnmarshalCaseSensitivePreserveInts(data, &want)
		got, err := quickjson.UnmarshalObject(data)
		if require.Equal(t, wantErr == nil, err == nil, "%v, and %v", wantErr, err); err == nil {
			require.Equal(t, want, got)
		}
	})
}
