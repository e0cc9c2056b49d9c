package web

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func at(seq int64) string { return fmt.Sprint(shopPath, "?at=", seq) }

func TestABundleShowsItsTreeFeedbackConflictsAndCause(t *testing.T) {
	h := newHub(t)
	h.put(shop, fixture.ConfigMap("shop", "a", "1"), fixture.Deployment("shop", 2))
	const cause = "Available: 1/2; Pod web-1-x: container web: ImagePullBackOff"
	h.report(shop, conditions(applied, "Healthy False InProgress Deployment shop/web: "+cause), entry("ConfigMap", "a", applied, healthy),
		withFeedback(entry("Deployment", "web", applied, "Healthy False InProgress "+cause,
			`Tree True TreeRead {"objects": [{"kind": "ReplicaSet", "name": "web-1", "status": "InProgress", "omitted": 3,
				"objects": [{"kind": "Pod", "name": "web-1-x", "status": "Failed", "message": "no image"}]}]}`), "Ready", workv1.FieldValue{Integer: new(int64(1))}))
	page := h.text(shopPath)
	assert.Regexp(t, `shop Unhealthy Version 1 .* A Pod cannot pull its image Version 1 was committed by admin .* What to do Check the image`, page)
	assert.Contains(t, page, "Deployment shop/web InProgress Available: 1/2 Ready 1 ReplicaSet web-1 InProgress Pod web-1-x Failed no image 3 more ConfigMap shop/a Current")
	assert.Contains(t, h.text("/ui/clusters/edge1?show=unhealthy"), "shop A Pod cannot pull its image v1 True InProgress")
	assert.Contains(t, h.text(shopPath+"?object=Deployment.apps/shop/web"), "replicas: 2")
	assert.NotContains(t, h.text(shopPath+"?q=configmap"), "ReplicaSet")

	h.report(shop, conditions("Applied False Failed It conflicts"), entry("ConfigMap", "a", applied, `Contested True Drift manager "cron" keeps changing it`),
		entry("Deployment", "web", `Applied False Failed conflict with manager "hpa" over .spec.replicas, .spec.paused; conflict with bundle "b" over .x; set force`))
	assert.Contains(t, h.text(shopPath), `Owned by ConfigMap shop/a manager "cron" keeps changing it `+
		`Deployment shop/web .spec.replicas .spec.paused manager "hpa" Deployment shop/web .x bundle "b"`)

	h.put(shop, fixture.Deployment("shop", 3))
	page = h.text(shopPath)
	assert.Regexp(t, `shop Behind Version 2 .* Deployment shop/web Pending`, page)
	assert.NotContains(t, page, "Conflicts", "they were of an earlier version")
}

func TestThePastHasTheStateAndTheDiffOfThen(t *testing.T) {
	h := newHub(t)
	h.setLink(shop.Cluster, store.Online)
	h.Put("shop", "", "one")
	h.report(shop, conditions(applied, healthy), entry("ConfigMap", "a", applied, healthy))
	well := h.head()
	h.Put("shop", "", "two")
	h.asAgent(shop, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordSent(b.Cluster, b.Name, 2, 1) })
	sent := h.head()
	h.setLink(shop.Cluster, store.Offline)
	h.Put("shop", "", "three")

	assert.Contains(t, h.text(at(2)), "shop Not yet created")
	assert.Regexp(t, `shop Healthy Version 1 .* ConfigMap shop/a Current`, h.text(at(well)))
	assert.Regexp(t, `Version 1, from nothing 1 change .* added \+7 −0 1 apiVersion: v1`, h.text(at(well)+"&view=changes"))
	assert.Regexp(t, `shop Behind Version 2 .* It was sent once`, h.text(at(sent)))
	assert.Regexp(t, `From version 1 to 2 .* changed \+1 −1 1 1 apiVersion: v1 2 2 data: 3 value: one 3 value: two 4 4 kind`, h.text(at(sent)+"&view=changes"))
	assert.Regexp(t, `shop Offline Version 3 .* From version 1 to 3 .* value: one 3 value: three`, h.text(shopPath+"?view=changes&from=1"))

	h.Delete("shop")
	assert.Contains(t, h.text(shopPath), "shop Deleting Version 4")
	h.asAgent(shop, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordDeleted(b, store.Report{Version: 4}) })
	assert.Regexp(t, `shop Deleted .* no longer exists`, h.text(shopPath))
	assert.Regexp(t, `From version 3 to 4 .* removed \+0 −7`, h.text(shopPath+"?view=changes"))
	assert.Contains(t, h.text(at(well)), "shop Healthy")
}

func TestAStepLeadsToTheNextEventAnywhereInALongTimeline(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.Put("other", "", "1")
	var edits []int64
	for i := range 2 * timelineEntries {
		if i%30 == 0 {
			h.Put("shop", "", strconv.Itoa(i))
			edits = append(edits, h.head())
		} else {
			h.report(shop, conditions(applied, fmt.Sprint(healthy, i)))
		}
	}
	seqs := []int64{2} // The cluster's creation.
	for seq := edits[0]; seq <= h.head(); seq++ {
		seqs = append(seqs, seq)
	}
	steps := func(path string) []string { return []string{h.link(path, "older"), h.link(path, "newer")} }
	last := len(seqs) - 1
	for _, i := range []int{1, timelineEntries, last - 1} {
		assert.Equal(t, []string{at(seqs[i-1]), at(seqs[i+1])}, steps(at(seqs[i])))
	}
	assert.Equal(t, []string{"", at(seqs[1])}, steps(at(seqs[0])))
	assert.Equal(t, []string{at(seqs[0]), at(seqs[1])}, steps(at(3)), "an event of another bundle")
	assert.Equal(t, []string{at(seqs[last-1]), shopPath}, steps(at(seqs[last])))
	assert.Equal(t, []string{at(seqs[last]), ""}, steps(shopPath))
	const versions = "&events=versions"
	assert.Equal(t, []string{at(edits[0]) + versions, at(edits[2]) + versions}, steps(at(edits[1])+versions))
	assert.Regexp(t, "Later events .* Earlier events", h.text(at(seqs[timelineEntries])))
}

func TestAStatusThatIsNoLongerKeptIsNotGuessed(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "1")
	h.report(shop, conditions(applied, "Healthy False Failed At first"))
	first := h.head()
	h.report(shop, conditions(applied, healthy))
	_, _, err := h.Compact(t.Context(), time.Now(), 0)
	require.NoError(t, err)
	assert.Regexp(t, `shop NotKept Version 1 .* are no longer known.* ConfigMap shop/a –`, h.text(at(first)))
}

func TestABundleThatOnlyItsClusterKnows(t *testing.T) {
	h := newHub(t)
	h.asAgent(shop, func(tx *store.Tx, _ *store.Bundle) error {
		_, err := tx.RecordFound(bundle.Header{Cluster: shop.Cluster, Name: shop.Bundle, ID: "id"}, store.Holding{Version: 7, Hash: "hash"})
		return err
	})
	assert.Regexp(t, `shop Diverged .* The cluster holds a version that this hub did not send .* No manifests`, h.text(shopPath))
	assert.Contains(t, h.text(shopPath+"?view=changes"), "No version")
	assert.Contains(t, h.text(root), "1 diverged")
}

func TestALargeBundleMakesSmallPages(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	manifests := []string{fixture.ConfigMap("shop", "long", strings.Repeat("line\n", 5000)), fixture.ConfigMap("shop", "wide", strings.Repeat("x", 300_000))}
	for i := range 500 {
		manifests = append(manifests, fixture.ConfigMap("shop", fmt.Sprint("c", i), "1"))
	}
	h.put(shop, manifests...)
	for query, want := range map[string]string{
		"": "1–50 of 502.* 502 manifests differ", "?view=changes": "4,607 more lines.* 1–20 of 502", "?object=ConfigMap/shop/long": "3,007 more lines", "?object=ConfigMap/shop/wide": "xx…",
	} {
		assert.Regexp(t, want, h.text(shopPath+query))
		assert.Less(t, len(h.html(shopPath+query)), 100_000, query)
	}
}
