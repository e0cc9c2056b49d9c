package inbox

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func shopAt(version int32, digest string) bundle.Spec {
	spec := fixture.Spec("shop", version, fixture.Work("", fixture.ConfigMap("shop", "a", "1")))
	spec.Annotations = map[string]string{bundle.DigestAnnotation: digest}
	return spec
}

func TestTheRecordedVersionIsTheFloorAfterStateIsLost(t *testing.T) {
	for name, c := range map[string]struct {
		recorded, in bundle.Spec
		want         Verdict
	}{
		"the lost version":           {shopAt(5, "x"), shopAt(5, "x"), Accepted},
		"a later one":                {shopAt(5, "x"), shopAt(6, "y"), Accepted},
		"an earlier one":             {shopAt(5, "x"), shopAt(4, "y"), Stale},
		"a late delete":              {shopAt(5, "x"), fixture.Delete("shop", 4), Stale},
		"a restored hub's":           {shopAt(5, "x"), shopAt(5, "y"), Diverged},
		"a record without a digest":  {shopAt(5, ""), shopAt(5, "y"), Accepted},
		"a stock source's lower one": {shopAt(5, ""), shopAt(1, ""), Accepted},
	} {
		entry, verdict := Admit(Recover(nil, c.recorded.Header), c.in)
		assert.Equal(t, c.want, verdict, name)
		assert.Equal(t, verdict != Accepted, entry.Lost, name)
	}
}

func TestWhatCameBeforeTheRecordsWereReadIsHeldToThem(t *testing.T) {
	recorded := shopAt(5, "x").Header
	assert.Nil(t, Recover(&Entry{Spec: shopAt(5, "x")}, recorded))
	assert.Nil(t, Recover(&Entry{Spec: shopAt(1, "")}, shopAt(5, "").Header))
	assert.True(t, Recover(&Entry{Spec: shopAt(4, "w")}, recorded).Lost)
	assert.True(t, Recover(&Entry{Spec: shopAt(5, "y")}, recorded).Lost)

	entry, _ := Admit(&Entry{Spec: fixture.Delete("shop", 3)}, shopAt(5, "x"))
	require.Len(t, entry.Earlier, 1)
	assert.Empty(t, Recover(&entry, recorded).Earlier, "that delete was finished long ago")
}
