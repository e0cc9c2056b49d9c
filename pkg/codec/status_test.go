package codec_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/randfill"

	"github.com/spokewire/spokewire/pkg/codec"
)

// hashThroughMaps is the plain way to the hash.
func hashThroughMaps(t *testing.T, status workv1.ManifestWorkStatus) string {
	t.Helper()
	inFieldOrder, err := json.Marshal(status)
	require.NoError(t, err)
	decoder := json.NewDecoder(bytes.NewReader(inFieldOrder))
	decoder.UseNumber()
	var tree any
	require.NoError(t, decoder.Decode(&tree))
	sorted, err := json.Marshal(tree)
	require.NoError(t, err)
	sum := sha256.Sum256(sorted)
	return hex.EncodeToString(sum[:])
}

func FuzzStatusHash(f *testing.F) {
	for seed, text := range []string{"", `"`, `\`, `\"},{`, `\ufffd`, "\ufffd", "a\xffb", "\\\xff", "<&>\u2028\x00\b\f\x7f", `{"b":1,"a":[2]}`} {
		f.Add(int64(seed), text)
	}
	f.Fuzz(func(t *testing.T, seed int64, text string) {
		filler := randfill.NewWithSeed(seed).NumElements(0, 3)
		for range 20 {
			var status workv1.ManifestWorkStatus
			if filler.Fill(&status); len(status.Conditions) > 0 {
				status.Conditions = append(status.Conditions, metav1.Condition{Message: text, Reason: text})
			}
			hash, err := codec.StatusHash(status)
			require.NoError(t, err)
			require.Equal(t, hashThroughMaps(t, status), hash)
		}
	})
}
