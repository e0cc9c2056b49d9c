package kube

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestAStoredObjectComesBackWhole(t *testing.T) {
	manifests := []string{
		fixture.Deployment("first", 1), fixture.Deployment("second", 2), `{kind: A}`,
		fixture.ConfigMap("a", "large", strings.Repeat("ü<\n", 100_000)),
		`{apiVersion: v1, kind: Widget, spec: {whole: 9007199254740993, part: 0.5, none: null, list: [], map: {}}}`,
	}
	var p packer
	var kept []*stored
	for _, manifest := range manifests {
		kept = append(kept, p.pack(store(fixture.Object(manifest))))
	}
	runtime.GC()
	for i, s := range kept {
		require.Nil(t, s.decoded.Value())
		assert.Equal(t, fixture.Object(manifests[i]), s.object())
	}
	assert.Less(t, len(kept[1].text), len(store(kept[1].object()).text)/4)
}
