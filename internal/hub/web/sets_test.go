package web

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const kioskPath = "/ui/sets/kiosk"

func kioskOn(site int) store.Scope {
	return store.Scope{Cluster: siteScope(site).Cluster, Bundle: "kiosk"}
}

// runRollouts returns what stops them, as the test's end does too.
func (h *hub) runRollouts() (stop func()) {
	ctx, cancel := context.WithCancel(h.tb.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(h.tb, rollout.Run(ctx, h.Store.Store, slog.New(slog.DiscardHandler))) })
	stop = func() {
		cancel()
		running.Wait()
	}
	h.tb.Cleanup(stop)
	return stop
}

// addKiosk makes a set for the sites of addSites, and waits until the rollout has begun. Every twentieth site is a canary.
func (h *hub) addKiosk() {
	set := fixture.Parse[*v1alpha1.BundleSet](`{metadata: {name: kiosk, labels: {team: retail}}, spec: {
		clusterSelector: {matchLabels: {env: production}}, rollout: {stages: [{name: canary, selector: {matchLabels: {region: r1}}}]}}}`)
	set.Spec.Template.Spec = fixture.Work("", fixture.ConfigMap("kiosk", "a", "1"))
	_, err := h.CreateSet(h.tb.Context(), storetest.Admin, set)
	require.NoError(h.tb, err)
	testenv.Eventually(h.tb, func(c *assert.CollectT) {
		set, err := h.GetSet(h.tb.Context(), "kiosk")
		require.NoError(c, err)
		require.NotEmpty(c, set.Status.Stages)
		assert.Zero(c, set.Status.Stages[0].Clusters.Pending)
	})
}

func TestASetsClustersAreSearchedAndPaged(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	assert.Contains(t, h.text("/ui/sets"), "No sets yet")
	assert.Equal(t, http.StatusNotFound, h.send(http.MethodGet, kioskPath, "").Code)
	h.addSites(110)
	h.runRollouts()
	h.addKiosk()

	assert.Regexp(t, `Clusters 110 Healthy 0 Updating 6 Pending 103 Failed 0 Blocked 0 Offline 1 .* site-00101 .* site-00013 Offline rest .* site-00000 Pending .* 1–100 of 110`, h.text(kioskPath))
	assert.Contains(t, h.text(h.link(kioskPath, "next")), "101–110 of 110")
	assert.Contains(t, h.text(kioskPath+"?q=%40stage%3Drest+ring%3D1&show=offline"), "Clusters 22 Healthy 0 Updating 0 Pending 21")
	assert.Contains(t, h.text("/ui/?q=retail"), "Matching sets: kiosk")
	assert.NotContains(t, h.text("/ui/?q=site"), "kiosk")
	assert.Equal(t, kioskPath, h.link(pathOf(kioskOn(1)), "set"))

	h.restart()
	assert.Contains(t, h.text("/ui/sets?show=progressing"), "0 of 110 clusters healthy, 6 updating, 1 offline, 103 pending")
	_, err := h.DeleteSet(t.Context(), storetest.Admin, "kiosk", store.Preconditions{})
	require.NoError(t, err)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Contains(c, h.text("/ui/sets"), "No sets yet") })
}

func TestARolloutIsFollowedInTheBrowser(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.addSites(30)
	h.runRollouts()
	b, _ := h.browse()
	b.Type("s")
	b.AwaitText("main", "No sets yet")
	h.addKiosk()
	b.AwaitText("#set-kiosk", "Progressing")
	b.Type("j" + kb.Enter)
	b.AwaitText("#stage-canary", `(?s)Rolling.*0 of 2 clusters healthy, 2 updating`)

	h.report(kioskOn(1), conditions(applied, healthy))
	b.AwaitText("#stage-canary", "1 of 2 clusters healthy")
	b.Await(`document.querySelector("#stage-canary rect.good").getAttribute("width")`, `^50\.00%$`)
	h.report(kioskOn(21), conditions(applied, "Healthy False Failed <b>It has crashed</b>"))
	b.AwaitText("#state", "Halted")
	b.AwaitText("#list tbody tr", `(?s)^site-00021.*<b>It has crashed</b>.*Failed`)
	b.AwaitText("#history", `(?s)revision 1.*halted: .*site-00021.*by admin`)
	b.Type("j" + kb.Enter)
	b.AwaitText("#set", "kiosk")
	assert.Empty(t, b.Complaints())
}

func BenchmarkSet(b *testing.B) {
	const sites = 10_000
	h := newHub(b)
	h.addSites(sites)
	stop := h.runRollouts()
	h.addKiosk()
	stop()
	require.Contains(b, h.text(kioskPath), "1–100 of 10,000")
	for b.Loop() {
		h.html(kioskPath)
	}
}
