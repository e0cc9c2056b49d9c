package e2e

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/browserenv"
)

// loginLink returns what "hub ui" prints, and its parts.
func (s *site) loginLink() (link, hub, token string) {
	s.t.Helper()
	link = strings.TrimSuffix(s.run("ui"), "\n")
	require.Regexp(s.t, `^https://127\.0\.0\.1:\d+/ui/login#\w{26}$`, link)
	hub, token, _ = strings.Cut(link, "/ui/login#")
	return link, hub, token
}

func TestTheDashboardInABrowser(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	s.applyAndWait(s.ConfigMap("settings", "one"))
	serving := filepath.Join(s.hub.DataDir, "serving.pem")
	pair, err := tls.LoadX509KeyPair(serving, serving)
	require.NoError(t, err)
	b := browserenv.Start(t, pair.Leaf)
	link, hub, token := s.loginLink()
	open := func(heading string) {
		b.Type("j" + kb.Enter)
		b.AwaitText("h1", heading)
		b.AwaitText("#link", "Live")
	}

	b.Open(link)
	b.AwaitText("#link", "Live")
	b.AwaitText("#cluster-edge1", `Connected\s+1`)
	assert.Equal(t, hub+"/ui/", b.Eval("location.href"))
	open("edge1")
	open("shop")
	b.AwaitText("#state", "Healthy")

	// An edit, and what the agent then sees of a Pod, arrive in the page as it stands.
	b.Eval("window.isFirstLoad = true")
	s.apply("", s.ConfigMap("settings", "two"), s.Manifest("v1 Pod", "web", "spec: {"+fixture.PodSpec+"}"))
	b.AwaitText("#state", "Unhealthy")
	b.AwaitText("[id^=object-Pod] .state", "InProgress")
	s.SetStatus(testenv.Pods, "web", fixture.PodCannotPull)
	b.AwaitText("#trouble h2", `A Pod cannot pull its image "web"`)

	b.Type("v[[")
	b.AwaitText("#moment", `(?s)As of.*Edit: created: added ConfigMap`)
	b.AwaitText("#facts", "Version 1")
	b.Type("c]")
	b.AwaitText(".diff .added", "value: two")
	b.AwaitText(".diff .removed", "value: one")
	shared := b.Eval("location.href")
	b.Eval("history.back()")
	b.AwaitText("#compare", "Version 1, from nothing")
	b.Type(".o")
	b.AwaitText("#trouble h2", "cannot pull")
	assert.Empty(t, b.Complaints())

	require.NoError(t, s.hub.Stop())
	b.AwaitText("#lost", "The hub does not answer")
	s.start(s.hub.Process)
	s.apply("", s.ConfigMap("settings", "three"))
	b.AwaitText("#facts", "Version 3")
	b.AwaitText("#link", "Live")
	assert.Equal(t, "true,true", b.Eval("[window.isFirstLoad, document.getElementById('lost').hidden]"))

	b.Open(shared)
	b.AwaitText("#compare", "From version 1 to 2")
	b.Eval("document.getElementById('logout').focus()")
	b.Type(kb.Enter)
	b.AwaitText("h1", "You are logged out")
	b.Open(link)
	b.AwaitText("h1", "This link no longer works")

	assert.Empty(t, slices.DeleteFunc(b.Complaints(), func(text string) bool { return strings.HasPrefix(text, "Failed to load resource") }))
	assert.Contains(t, b.Requests(), hub+"/ui/static/app.js")
	assert.Empty(t, slices.DeleteFunc(b.Requests(), func(url string) bool { return strings.HasPrefix(url, hub+"/ui/") }))
	assert.NotContains(t, s.hub.Log(), token)
}

func TestASessionOpensTheDashboardAndNotTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	config, err := s.hub.Config()
	require.NoError(t, err)
	transport, err := rest.TransportFor(rest.AnonymousClientConfig(config))
	require.NoError(t, err)
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	_, hub, token := s.loginLink()
	send := func(method, path string, body io.Reader) int {
		request, err := http.NewRequestWithContext(t.Context(), method, hub+path, body)
		require.NoError(t, err)
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		response, err := (&http.Client{Transport: transport, Jar: jar}).Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}

	require.Equal(t, http.StatusNoContent, send(http.MethodPost, "/ui/login", strings.NewReader("token="+token)))
	assert.Equal(t, http.StatusOK, send(http.MethodGet, "/ui/clusters/edge1", nil))
	assert.Equal(t, http.StatusUnauthorized, send(http.MethodGet, "/apis/spokewire.io/v1alpha1/clusters", nil))
	assert.Equal(t, http.StatusUnauthorized, send(http.MethodPost, "/apis/spokewire.io/v1alpha1/logins", nil))

	hints, err := s.hub.Command(t.Context(), "ui").CombinedOutput()
	require.NoError(t, err)
	assert.Regexp(t, `(?s)within 5 minutes.*for 12 hours.*ca\.crt`, string(hints))
}
