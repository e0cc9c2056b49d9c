package inbox

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

func version(n int32) bundle.Spec {
	return fixture.Spec("shop", n, fixture.Work("", fixture.ConfigMap("shop", "a", "1")))
}
func deletion(n int32) bundle.Spec { return fixture.Delete("shop", n) }

func with(spec bundle.Spec, edits ...func(*bundle.Spec)) bundle.Spec {
	for _, edit := range edits {
		edit(&spec)
	}
	return spec
}

func stock(s *bundle.Spec)        { s.Annotations = nil }
func later(s *bundle.Spec)        { s.Time = s.Time.Add(time.Minute) }
func nameless(s *bundle.Spec)     { s.Name = "" }
func otherDigest(s *bundle.Spec)  { s.Annotations = map[string]string{bundle.DigestAnnotation: "other"} }
func otherContent(s *bundle.Spec) { s.Work = fixture.Work("", fixture.ConfigMap("shop", "a", "2")) }
func orphaning(s *bundle.Spec) {
	s.Work = fixture.Work(fixture.Orphan, fixture.ConfigMap("shop", "a", "1"))
}

func TestAdmit(t *testing.T) {
	for _, tc := range []struct {
		name     string
		held, in bundle.Spec
		want     Verdict
	}{
		{"a newer spec", version(1), version(3), Accepted},
		{"a repeat", version(2), version(2), Duplicate},
		{"a late spec", version(2), version(1), Stale},
		{"version 0", version(2), version(0), Stale},
		{"a restored hub's version", version(2), with(version(2), otherDigest, otherContent), Diverged},
		{"a delete", version(2), deletion(3), Accepted},
		{"a repeated delete", deletion(3), deletion(3), Duplicate},
		{"a late delete", version(4), deletion(3), Stale},
		{"a late create", deletion(3), with(version(1), later), AfterDelete},
		{"a name used again", deletion(3), version(4), Accepted},
		{"no digest where one is held", version(2), with(version(0), stock), Stale},

		{"stock: a repeat", with(version(2), stock), with(version(2), stock), Duplicate},
		{"stock: a repeat of version 0", with(version(0), stock), with(version(0), stock), Duplicate},
		{"stock: a late spec", with(version(2), stock), with(version(1), stock, otherContent), Stale},
		{"stock: version 0", with(version(2), stock), with(version(0), stock), Accepted},
		{"stock: new content at one version", with(version(2), stock), with(version(2), stock, otherContent), Accepted},
		{"stock: a delete at the same version", with(version(2), stock), with(deletion(2), stock), Accepted},
		{"stock: a late create", with(deletion(2), stock), with(version(1), stock), AfterDelete},
		{"stock: a name used again", with(deletion(2), stock), with(version(1), stock, later), Accepted},
	} {
		t.Run(tc.name, func(t *testing.T) {
			held := Entry{Spec: tc.held, Settled: true}
			next, verdict := Admit(&held, tc.in)
			require.Equal(t, tc.want, verdict)
			if verdict == Accepted {
				assert.Equal(t, tc.in.Header, next.Spec.Header)
				assert.False(t, next.Settled)
			} else {
				assert.Equal(t, held, next)
			}
		})
	}
}

func TestADeleteKeepsTheNameAndRulesOfTheLastVersion(t *testing.T) {
	next, _ := Admit(&Entry{Spec: with(version(1), orphaning)}, with(deletion(2), nameless))
	assert.Equal(t, "shop", next.Spec.Name)
	assert.Equal(t, fixture.Work(fixture.Orphan), next.Spec.Work)
}

func TestOnlyUnfinishedDeletesAndProtectionsAreKeptForLater(t *testing.T) {
	for name, tc := range map[string]struct {
		held Entry
		kept int
	}{
		"a plain version":       {Entry{Spec: version(1)}, 0},
		"an orphaning version":  {Entry{Spec: with(version(1), orphaning)}, 1},
		"one that was acted on": {Entry{Spec: with(version(1), orphaning), Settled: true}, 0},
		"an unfinished delete":  {Entry{Spec: deletion(1)}, 1},
		"a tombstone":           {Entry{Spec: deletion(1), Settled: true}, 0},
	} {
		next, _ := Admit(&tc.held, version(2))
		assert.Len(t, next.Earlier, tc.kept, name)
	}
}

func TestAnyOrderOfDeliveryEndsAtTheHighestVersion(t *testing.T) {
	history := []bundle.Spec{version(1), version(2), deletion(3), version(4), deletion(5), version(6)}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var held *Entry
		highest := int32(0)
		for range 12 {
			in := history[random.IntN(len(history))]
			next, verdict := Admit(held, in)
			require.Equal(t, in.Version > highest, verdict == Accepted, "seed %d", seed)
			highest = max(highest, in.Version)
			require.Equal(t, history[highest-1].Header, next.Spec.Header, "seed %d", seed)
			next.Settled = next.Settled || random.IntN(2) == 0
			held = &next
		}
	}
}

func TestReadRefusesATimeThatCannotBeStored(t *testing.T) {
	e, err := codec.Encode(codec.Spec{Spec: deletion(1)})
	require.NoError(t, err)
	e.SetExtension("deletiontimestamp", "2026-03-01T12:00:00+24:00")
	_, err = Read(e)
	assert.ErrorContains(t, err, "cannot be stored")
}
