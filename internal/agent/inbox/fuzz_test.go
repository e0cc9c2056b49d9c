package inbox

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

// What Read lets in goes to disk, so it must come back from there as the same valid spec.
func FuzzRead(f *testing.F) {
	add := func(message codec.Message, moreAttributes string) {
		e, err := codec.Encode(message)
		require.NoError(f, err)
		f.Add(fixture.EventText(e)+moreAttributes, e.Data())
	}
	for _, options := range []string{
		"",
		"deleteOption: {propagationPolicy: SelectivelyOrphan, selectivelyOrphans: {orphaningRules: [{resource: configmaps, namespace: shop, name: a}]}}",
		"executor: {subject: {type: ServiceAccount, serviceAccount: {namespace: shop, name: deployer}}}",
		`manifestConfigs:
- resourceIdentifier: {resource: configmaps, namespace: shop, name: "*"}
  updateStrategy: {type: ServerSideApply, serverSideApply: {ignoreFields: [{condition: OnSpokeChange, jsonPaths: [.data.value], jsonPointers: [/data/a], jqPathExpressions: [".data[]"]}]}}
  feedbackRules: [{type: JSONPaths, jsonPaths: [{name: ready, path: '.status.conditions[?(@.type=="Ready")].status'}]}]
  conditionRules: [{condition: Complete, type: CEL, celExpressions: ["object.data.value == '1'"]}]`,
	} {
		add(codec.Spec{Spec: fixture.Spec("shop", 1, fixture.Work(options, fixture.ConfigMap("shop", "a", "1")))}, "")
	}
	add(codec.Spec{Spec: fixture.Spec("shop", 0, fixture.Work("", fixture.ConfigMap("shop", "a", "1"), "kind: Unnamed"))}, "\nmetadata=")
	add(codec.Spec{Spec: fixture.Delete("shop", 2)}, "")
	add(codec.Spec{Spec: fixture.Delete("shop", 2)}, "\ntime=2026-03-01T12:00:00+24:00")
	add(codec.Spec{Spec: fixture.Delete("shop", 2)}, "\nresourceid=\xff")
	add(codec.StatusResync{Source: fixture.Source}, "")

	f.Fuzz(func(t *testing.T, attributes string, payload []byte) {
		e, valid := fixture.TextEvent(attributes, payload)
		message, err := Read(e)
		spec, isSpec := message.(codec.Spec)
		if err != nil || !valid || !isSpec {
			return
		}
		entry, verdict := Admit(nil, spec.Spec)
		require.Equal(t, Accepted, verdict)
		stored, err := json.Marshal(entry)
		require.NoError(t, err)
		var held Entry
		require.NoError(t, json.Unmarshal(stored, &held))
		require.Empty(t, bundle.ValidateReceived(held.Spec))
		require.Equal(t, []string{spec.Source, spec.ID}, []string{held.Spec.Source, held.Spec.ID})
		if _, verdict = Admit(&held, spec.Spec); spec.Digest() != "" {
			require.Equal(t, Duplicate, verdict)
		}
	})
}
