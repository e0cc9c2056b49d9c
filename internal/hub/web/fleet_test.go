package web

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestSearch(t *testing.T) {
	site := newNamed("oslo-12", map[string]string{"env": "production", "example.com/Ring": "B"})
	for text, found := range map[string]bool{
		"": true, "SLO": true, "oslo prod": true, "oslo bergen": false,
		"env=production": true, "env=prod": false, "env=": true, "nv=production": false, "example.com/Ring=B": true,
		"env!=test": true, "env!=production": false, "zone!=": true, "env=production,oslo": true,
	} {
		assert.Equal(t, found, parseSearch(text).finds(site), text)
	}
}

func TestTheFleetIsCountedFilteredAndPagedWithTheWorstFirst(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.addSites(110)
	h.put(siteScope(99), fixture.ConfigMap("shop", "a", "2"))

	all := h.text(root)
	assert.Contains(t, all, "Clusters 111 Connected 109 Not connected 2 Behind 1 Unhealthy 3 Diverged 0")
	assert.Regexp(t, `site-00007 Connected 1 1 unhealthy .* site-00107 .* edge1 NeverHeard .* site-00013 Offline .* site-00099 Connected 1 1 behind .* site-00000 .* 1–100 of 111`, all)
	assert.Contains(t, h.text(h.link(root, "next")), "101–111 of 111")
	assert.Contains(t, h.text("/ui/?page=99999999999999999999"), "101–111 of 111")

	found := h.text(h.link("/ui/?q=region%3Dr7&page=2", "show-unhealthy"))
	assert.Contains(t, found, "Clusters 6 Connected 6 Not connected 0 Behind 0 Unhealthy 2")
	assert.Equal(t, 2, strings.Count(found, "site-"))
	assert.Contains(t, h.text("/ui/?q=nowhere"), "Nothing matches")
}

func TestEmptyPagesSayWhatToDo(t *testing.T) {
	h := newHub(t)
	assert.Contains(t, h.text("/ui/clusters/edge1"), "No bundles yet")
	h.config.Online = func() bool { return false }
	h.restart()
	assert.Contains(t, h.text(root), "The hub is not connected to its broker")
	h.forget(fixture.Cluster)
	assert.Contains(t, h.text(root), "No clusters yet")
}

func TestBadAddressesAreExplained(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "1")
	for path, want := range map[string]struct {
		code int
		text string
	}{
		"/ui/nothing":                                {http.StatusNotFound, "no such page"},
		"/ui/static/nothing.js":                      {http.StatusNotFound, "not found"},
		"/ui/clusters/edge2":                         {http.StatusNotFound, "has no cluster"},
		"/ui/clusters/edge1/bundles/sho":             {http.StatusNotFound, "has never had a bundle"},
		"/ui/clusters/%00/bundles/%ff%2F":            {http.StatusNotFound, "has never had a bundle"},
		"/ui/?show=red":                              {http.StatusBadRequest, "no filter"},
		shopPath + "?view=x":                         {http.StatusBadRequest, "no view"},
		shopPath + "?at=-1":                          {http.StatusBadRequest, "give a number"},
		shopPath + "?at=999":                         {http.StatusBadRequest, "the log ends at 3"},
		shopPath + "?view=changes&from=999999999999": {http.StatusBadRequest, "give a number"},
		shopPath + "?view=changes&from=9":            {http.StatusOK, "has no version 9"},
		shopPath + "?object=Pod/x":                   {http.StatusOK, "Not in this version"},
	} {
		response := h.send(http.MethodGet, path, "")
		assert.Equal(t, want.code, response.Code, path)
		assert.Contains(t, response.Body.String(), want.text, path)
	}
}

func TestAnEventChangesOnlyThePagesThatShowIt(t *testing.T) {
	h := newHub(t)
	h.addSites(2)
	other := store.Scope{Cluster: fixture.Cluster, Bundle: "other"}
	h.Put("shop", "", "1")
	h.Put("other", "", "1")
	h.report(shop, conditions(applied, healthy))
	scopes := map[string]store.Scope{"fleet": {}, "edge1": {Cluster: fixture.Cluster}, "shop": shop, "other": other, "site": siteScope(0)}
	revisions := map[string]int64{}
	changed := func() (names []string) {
		for name, scope := range scopes {
			_, revision, err := h.dashboard.index.look(t.Context(), scope)
			require.NoError(t, err)
			if revision != revisions[name] {
				names, revisions[name] = append(names, name), revision
			}
		}
		return names
	}
	changed()
	assert.Empty(t, changed())
	h.report(shop, conditions(applied, healthy+" still"))
	assert.ElementsMatch(t, []string{"edge1", "shop"}, changed())
	h.report(shop, conditions(applied, "Healthy False Failed No more"))
	assert.ElementsMatch(t, []string{"fleet", "edge1", "shop"}, changed())
	h.setLink(fixture.Cluster, store.Online)
	assert.ElementsMatch(t, []string{"fleet", "edge1", "shop", "other"}, changed())
}

func TestTheIndexReadsOnlyWhatEventsTouchUntilARebuild(t *testing.T) {
	h := newHub(t)
	h.addSites(3)
	h.html(root)
	require.NoError(t, h.Log.Update(t.Context(), func(tx eventlog.Tx) error { return tx.Put("summaries", "site-00001", []byte("{broken")) }))
	h.addCluster("site-00000a", nil)
	h.forget("site-00002")
	assert.Regexp(t, `Clusters 4 .* edge1 .* site-00000a .* site-00000 .* site-00001 Connected 1 `, h.text(root))

	h.setLink("site-00001", store.Offline)
	failure := h.send(http.MethodGet, root, "")
	assert.Equal(t, http.StatusInternalServerError, failure.Code)
	assert.Contains(t, failure.Body.String(), "Its log says why")
	assert.Contains(t, h.logged.String(), "hub log rebuild")
	_, err := h.Rebuild(t.Context(), storetest.Admin)
	require.NoError(t, err)
	assert.Contains(t, h.text(root), "site-00001 Offline")
}
