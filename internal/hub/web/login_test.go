package web

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/test/testenv"
)

func (h *hub) isLoggedIn() bool { return h.send(http.MethodGet, root, "").Code == http.StatusOK }

func TestALinkLogsInOnceAndNoTokenIsWrittenDown(t *testing.T) {
	h := newHub(t)
	link := h.dashboard.Login(v1alpha1.User{Name: "bob"}).Link
	h.cookie = h.redeem(link)
	require.NotNil(t, h.cookie)
	assert.Regexp(t, `^__Host-spokewire-\w+=\w+; Path=/; Max-Age=43200; HttpOnly; Secure; SameSite=Lax$`, h.cookie.Raw)
	assert.Contains(t, h.text(root), "bob Log out")
	assert.Nil(t, h.redeem(link))
	assert.Nil(t, h.redeem("/ui/login#"))
	assert.Nil(t, h.redeem("/ui/login#"+h.cookie.Value), "a session cannot renew itself")

	stored, err := os.ReadFile(h.config.SessionsFile)
	require.NoError(t, err)
	_, token, _ := strings.Cut(link, "#")
	for _, written := range []string{h.logged.String(), string(stored)} {
		assert.Contains(t, written, "bob")
		assert.NotContains(t, written, token)
		assert.NotContains(t, written, h.cookie.Value)
	}
}

func TestLinksAndSessionsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := openSessions(filepath.Join(t.TempDir(), "sessions.json"), testenv.Logger(t))
		prompt, late := s.newLink(grant{Actor: "alice"}), s.newLink(grant{Actor: "alice"})
		<-time.After(linkLifetime - time.Second)
		session, _ := s.redeem(prompt)
		<-time.After(time.Second)
		refused, _ := s.redeem(late)
		assert.Empty(t, refused)

		<-time.After(sessionLifetime - 2*time.Second)
		_, valid, _ := s.find(session)
		assert.True(t, valid)
		<-time.After(time.Second)
		_, valid, _ = s.find(session)
		assert.False(t, valid)
	})
}

func TestOneLinkTooManyEndsTheOldestOfWhoHasMost(t *testing.T) {
	links := grants{}
	others := links.add(grant{Actor: "bob"}, time.Minute/2)
	oldest := links.add(grant{Actor: "alice"}, time.Minute)
	for range maxGrants {
		links.add(grant{Actor: "alice"}, time.Hour)
	}
	_, valid := links.find(oldest)
	assert.False(t, valid)
	_, valid = links.find(others)
	assert.True(t, valid)
	assert.Len(t, links, maxGrants)
}

func TestASessionAndItsLogoutSurviveARestart(t *testing.T) {
	h := newHub(t)
	unused := h.dashboard.Login(alice).Link
	h.restart()
	assert.True(t, h.isLoggedIn())
	assert.Nil(t, h.redeem(unused))

	assert.Equal(t, http.StatusForbidden, h.send(http.MethodPost, "/ui/logout", "", "Sec-Fetch-Site", "cross-site").Code)
	assert.True(t, h.isLoggedIn(), "another site cannot log anyone out")
	assert.Contains(t, h.send(http.MethodPost, "/ui/logout", "").Header().Get("Set-Cookie"), "Max-Age=0")
	assert.False(t, h.isLoggedIn(), "a copy of the cookie is void too")
	h.restart()
	assert.False(t, h.isLoggedIn())
}

func TestLoginWorksWhateverBecameOfTheFile(t *testing.T) {
	h := newHub(t)
	stored, err := os.ReadFile(h.config.SessionsFile)
	require.NoError(t, err)
	for _, content := range []string{strings.Replace(string(stored), `"format":1`, `"format":2`, 1), "{broken", "null"} {
		require.NoError(t, os.WriteFile(h.config.SessionsFile, []byte(content), 0o600))
		h.restart()
		assert.False(t, h.isLoggedIn())
		h.cookie = h.redeem(h.dashboard.Login(alice).Link)
		assert.True(t, h.isLoggedIn())
	}
	require.NoError(t, os.RemoveAll(filepath.Dir(h.config.SessionsFile)))
	h.cookie = h.redeem(h.dashboard.Login(alice).Link)
	assert.True(t, h.isLoggedIn())
	assert.Contains(t, h.logged.String(), "a restart will end them")
}

func TestOnlyTheLoginAndStaticFilesNeedNoSession(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "1")
	_, link, _ := strings.Cut(h.dashboard.Login(alice).Link, "#")
	cookie := h.cookie.Name + "=" + link // A link is no session.
	h.cookie = nil
	open := map[string]int{"GET /ui/login": http.StatusOK, "GET /ui/static/{file}": http.StatusOK, "POST /ui/logout": http.StatusSeeOther}
	for pattern := range h.dashboard.routes() {
		method, path, _ := strings.Cut(strings.NewReplacer("{$}", "", "{cluster}", "edge1", "{bundle}", "shop", "{file}", "app.js").Replace(pattern), " ")
		response := h.send(method, path, "", "Cookie", cookie)
		want, isOpen := open[pattern]
		if !isOpen {
			want = http.StatusForbidden
		}
		assert.Equal(t, want, response.Code, pattern)
		assert.NotContains(t, response.Body.String(), "edge1", pattern)
		assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", pattern)
	}
}

func TestRequestsAreSharedOutBetweenTheDashboardAndTheAPI(t *testing.T) {
	h := newHub(t)
	assert.Equal(t, root, h.send(http.MethodGet, "/", "", "Accept", "text/html,*/*").Header().Get("Location"))
	assert.Equal(t, root, h.send(http.MethodGet, "/ui", "").Header().Get("Location"))
	for _, path := range []string{"/", "/apis", "/uix"} {
		assert.Equal(t, http.StatusTeapot, h.send(http.MethodGet, path, "", "Accept", "application/json").Code, path)
	}
	assert.Equal(t, http.StatusMethodNotAllowed, h.send(http.MethodDelete, shopPath, "").Code)
	tag := h.send(http.MethodGet, "/ui/static/app.js", "").Header().Get("ETag")
	assert.Equal(t, http.StatusNotModified, h.send(http.MethodGet, "/ui/static/app.js", "", "If-None-Match", tag).Code)
}
