package web

import (
	"fmt"
	"net/http/httptest"
	"net/url"
	"regexp"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv/browserenv"
)

// browse returns a browser that shows the fleet, and the hub's URL.
func (h *hub) browse() (*browserenv.Browser, string) {
	server := httptest.NewUnstartedServer(h.handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	h.tb.Cleanup(server.Close)
	b := browserenv.Start(h.tb, server.Certificate())
	b.Open(server.URL + h.dashboard.Login(alice).Link)
	b.AwaitText("#link", "Live")
	return b, server.URL
}

func TestAnUpdateKeepsTheSearchTheFocusAndTheScrolling(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.addSites(60)
	b, _ := h.browse()
	fail := func(site int) { h.report(siteScope(site), conditions(applied, "Healthy False Failed It has failed")) }
	const focused = "document.activeElement.value ?? document.activeElement.innerText"

	b.Type("/site-")
	b.AwaitText("#found", "^60 clusters")
	fail(30)
	b.AwaitText("#show-unhealthy b", "^3$")
	b.Type("0")
	b.Await("location.search", `^\?q=site-0$`)
	assert.Equal(t, "site-0", b.Eval(focused))

	b.Type(kb.Escape + "jjjjjk")
	b.Await(focused, "site-00013")
	b.Eval("scrollTo(0, 40)")
	fail(13) // Its row moves up.
	b.AwaitText("tbody", `(?s)^site-00007.*site-00013.*site-00030.*site-00057.*site-00000`)
	assert.Equal(t, "site-00013", b.Eval(focused))
	assert.Equal(t, "40", b.Eval("scrollY"))

	b.Type(kb.Enter)
	b.AwaitText("h1", "site-00013")
	b.Eval("history.back()")
	b.Await("document.getElementById('q').value", "^site-0$")
	b.AwaitText("#link", "Live")

	const background = "getComputedStyle(document.body).backgroundColor"
	light := b.Eval(background)
	b.Type("t?")
	b.AwaitText("#keys", "Light or dark")
	assert.NotEqual(t, light, b.Eval(background))
	assert.Empty(t, b.Complaints())
}

func TestMarkupAndEscapesStayText(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	const hostile = `"'><img src=x onerror=alert(1)>` + "\x1b[31m\u202e"
	shown := regexp.QuoteMeta(`"'><img src=x onerror=alert(1)>\x1b[31m\u202e`)
	h.setPresence(shop.Cluster, store.Presence{Link: store.Online, Agent: heartbeat.About{Version: hostile}})
	h.put(shop, fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: shop, name: %q, labels: {a: %[1]q}}}`, hostile))
	h.report(shop, conditions(applied, "Healthy False Failed "+hostile),
		withFeedback(entry("Role", hostile, applied, "Healthy False Failed "+hostile), hostile, workv1.FieldValue{JsonRaw: new(hostile)}))
	b, base := h.browse()
	shows := func(pattern string, selectors ...string) {
		for _, selector := range selectors {
			b.AwaitText(selector, pattern)
		}
		assert.Equal(t, "0", b.Eval("document.querySelectorAll('main img').length"))
	}

	b.Open(base + "/ui/clusters/" + fixture.Cluster + "?q=" + url.QueryEscape(hostile))
	shows(shown, ".facts", "#activity")
	b.Open(base + shopPath)
	shows(shown, "#trouble", ".node a", ".node p", ".feedback dt", ".feedback dd", "#conditions", "#events")
	b.AwaitText("#link", "Live")
	b.Type("j" + kb.Enter) // From here on, the script puts the pages in place.
	shows("<img src=x", "#manifest")
	b.Type("c")
	shows(shown, ".change h3")
	assert.Empty(t, b.Complaints())
}
