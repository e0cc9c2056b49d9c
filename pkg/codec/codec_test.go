package codec_test

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// messages has one of each kind, by the name of its golden file.
func messages() map[string]codec.Message {
	spec := fixture.Spec("shop", 3, fixture.Work(`
deleteOption: {propagationPolicy: Orphan}
executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: shop, name: deployer}}}
manifestConfigs: [{resourceIdentifier: {resource: configmaps, namespace: shop, name: settings}, updateStrategy: {type: CreateOnly}}]`,
		fixture.ConfigMap("shop", "settings", "größe")))
	spec.Labels = map[string]string{"team": "web"}
	status := fixture.Status(workv1.WorkApplied, "a < b")
	status.ResourceStatus.Manifests = fixture.Parse[[]workv1.ManifestCondition](`
- resourceMeta: {version: v1, kind: ConfigMap, resource: configmaps, namespace: shop, name: settings}
  statusFeedback: {values: [{name: count, fieldValue: {type: Integer, integer: 9007199254740993}}]}`)
	return map[string]codec.Message{
		"spec":   codec.Spec{Spec: spec, Action: codec.Create},
		"delete": codec.Spec{Spec: fixture.Delete("shop", 4), Action: codec.Delete},
		"status": codec.Status{
			Status: bundle.Status{Header: spec.Header, Sequence: codec.NextSequence(0, fixture.Time), Work: status},
			Agent:  "edge1-agent", Time: fixture.Time, Action: codec.Update,
		},
		"spec-resync":   codec.SpecResync{Agent: "edge1-agent", Cluster: "edge1", Time: fixture.Time, Held: []codec.HeldVersion{{ID: spec.ID, Version: 3}}},
		"status-resync": codec.StatusResync{Source: "hub", Time: fixture.Time, Known: []codec.KnownStatus{}},
	}
}

func encode(t testing.TB, name string) event.Event {
	t.Helper()
	e, err := codec.Encode(messages()[name])
	require.NoError(t, err)
	return e
}

func TestEventsMatchTheGoldenFiles(t *testing.T) {
	for name, message := range messages() {
		t.Run(name, func(t *testing.T) {
			e := encode(t, name)
			e.SetID("fixed")
			encoded, err := json.Marshal(e)
			require.NoError(t, err)
			path := filepath.Join("testdata", name+".json")
			if *update {
				sorted, err := json.MarshalIndent(fixture.Parse[map[string]json.RawMessage](string(encoded)), "", "  ")
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(path, append(sorted, '\n'), 0o600))
			}
			golden, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.JSONEq(t, string(golden), string(encoded))

			decoded, err := codec.Decode(e)
			require.NoError(t, err)
			assert.Equal(t, message, decoded)
		})
	}
}

func TestDecodeNamesWhatIsMalformed(t *testing.T) {
	set := func(name string, value any) func(*event.Event) {
		return func(e *event.Event) { e.SetExtension(name, value) }
	}
	for _, tc := range []struct {
		message, cause string
		damage         func(*event.Event)
		namesBundle    bool
	}{
		{"spec", "resourceid is missing", set("resourceid", nil), false},
		{"spec", "clustername is missing", set("clustername", nil), true},
		{"spec", `resourceversion is "2147483648"`, set("resourceversion", "2147483648"), true},
		{"spec", `resourceversion is "-1"`, set("resourceversion", "-1"), true},
		{"spec", "extension metadata", set("metadata", "{"), true},
		{"spec", "payload", func(e *event.Event) { e.DataEncoded = []byte(`{"manifests":7}`) }, true},
		{"spec", "application/gzip", func(e *event.Event) { e.SetDataContentType("application/gzip") }, true},
		{"spec", "not part of the work protocol", func(e *event.Event) { e.SetType("com.example.spec.update_request") }, false},
		{"delete", "not an RFC 3339 time", set("deletiontimestamp", ""), true},
		{"status", "sequenceid", set("sequenceid", nil), false},
		{"spec-resync", "payload", func(e *event.Event) { e.DataEncoded = nil }, false},
	} {
		t.Run(tc.cause, func(t *testing.T) {
			e := encode(t, tc.message)
			tc.damage(&e)
			_, err := codec.Decode(e)
			require.ErrorContains(t, err, tc.cause)
			_, named := codec.Identify(e)
			assert.Equal(t, tc.namesBundle, named)
		})
	}
}

func TestOnlyADeletionTimeMakesADelete(t *testing.T) {
	withPayload := encode(t, "spec")
	withPayload.SetExtension("deletiontimestamp", "2026-03-01T12:00:00.5Z")
	withPayload.SetExtension("unknown", "ignored")
	decoded, err := codec.Decode(withPayload)
	require.NoError(t, err)
	assert.True(t, decoded.(codec.Spec).IsDelete())
	assert.Zero(t, decoded.(codec.Spec).Work)

	deleteByName := encode(t, "spec")
	deleteByName.SetType(encode(t, "delete").Type())
	decoded, err = codec.Decode(deleteByName)
	require.NoError(t, err)
	assert.False(t, decoded.(codec.Spec).IsDelete())
}

func TestStatusHashSortsKeysAndKeepsEveryDigit(t *testing.T) {
	for canonical, status := range map[string]workv1.ManifestWorkStatus{
		`{"resourceStatus":{}}`: {},
		`{"conditions":[{"lastTransitionTime":"2026-03-01T12:00:00Z","message":"a \u003c b","reason":"Fixture","status":"True","type":"Applied"}],` +
			`"resourceStatus":{"manifests":[{"conditions":null,` +
			`"resourceMeta":{"group":"","kind":"ConfigMap","name":"settings","namespace":"shop","ordinal":0,"resource":"configmaps","version":"v1"},` +
			`"statusFeedback":{"values":[{"fieldValue":{"integer":9007199254740993,"type":"Integer"},"name":"count"}]}}]}}`: messages()["status"].(codec.Status).Work,
	} {
		hash, err := codec.StatusHash(status)
		require.NoError(t, err)
		assert.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(canonical))), hash)
	}
}

func TestSequenceRisesOnNodeOneWhateverTheClockDoes(t *testing.T) {
	assert.Equal(t, int64(5<<22|1<<12), codec.NextSequence(0, time.UnixMilli(1288834974657+5)))

	random := rand.New(rand.NewPCG(1, 2))
	now, last := fixture.Time, int64(0)
	for i := range 50_000 {
		if i%5000 == 0 { // Longer than the counter lasts.
			now = now.Add(time.Duration(random.IntN(7200)-3600) * time.Second)
		}
		next := codec.NextSequence(last, now)
		if next <= last || next>>12&1023 != 1 {
			t.Fatalf("%d follows %d", next, last)
		}
		last = next
	}
}

func FuzzDecode(f *testing.F) {
	for name := range messages() {
		seed, err := json.Marshal(encode(f, name))
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var e event.Event
		if json.Unmarshal(data, &e) != nil || e.Validate() != nil {
			return
		}
		message, err := codec.Decode(e)
		assert.NotEqual(t, message == nil, err == nil, "a message or an error")
	})
}

func Example() {
	e, err := codec.Encode(codec.Spec{Spec: bundle.Spec{
		Header:    bundle.Header{Source: "hub", Cluster: "edge1", ID: bundle.ResourceID("hub", "edge1", "shop"), Name: "shop", Version: 2},
		DeletedAt: time.Now(),
	}})
	if err != nil {
		panic(err)
	}
	fmt.Println(e.Type())

	message, err := codec.Decode(e)
	if spec, ok := message.(codec.Spec); ok {
		fmt.Println(spec.Name, spec.Version, spec.IsDelete(), err)
	}
	// Output:
	// io.open-cluster-management.works.v1alpha1.manifestbundles.spec.delete_request
	// shop 2 true <nil>
}

func TestADeleteWithADigestCarriesWhatToKeep(t *testing.T) {
	spec := codec.Spec{Spec: fixture.Delete("shop", 2), Action: codec.Delete}
	spec.Work = fixture.Work(fixture.Orphan, fixture.ConfigMap("shop", "a", "1"))
	e, err := codec.Encode(spec)
	require.NoError(t, err)
	decoded, err := codec.Decode(e)
	require.NoError(t, err)
	spec.Work.Workload.Manifests = nil
	assert.Equal(t, spec, decoded)
}
