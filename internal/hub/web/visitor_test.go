package web

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// logInBob adds that user, and takes its session.
func (h *hub) logInBob(role v1alpha1.Role, ttl v1alpha1.Duration, clusters ...string) v1alpha1.User {
	h.tb.Helper()
	added, err := h.AddUser(h.tb.Context(), storetest.Admin, v1alpha1.UserRequest{Name: "bob", Rights: v1alpha1.Rights{Role: role, Clusters: clusters}, TTL: ttl})
	require.NoError(h.tb, err)
	h.cookie = h.redeem(h.dashboard.Login(added.User).Link)
	return added.User
}

func TestAUserWithChosenClustersSeesNoOthers(t *testing.T) {
	for _, role := range []v1alpha1.Role{v1alpha1.RoleEditor, v1alpha1.RoleViewer} {
		h := newHub(t)
		h.Put("shop", "", "1")
		h.addCluster("edge-hidden", nil)
		h.put(store.Scope{Cluster: "edge-hidden", Bundle: "shop"}, fixture.ConfigMap("shop", "a", "1"))
		set := fixture.Set("", fixture.Work("", fixture.ConfigMap("shop", "a", "1")))
		set.Name = "edge-set-hidden"
		_, err := h.CreateSet(t.Context(), storetest.Admin, set)
		require.NoError(t, err)
		whole := h.cookie
		close(h.stop) // A stream ends after its first event.

		h.logInBob(role, "", "edge1")
		h.restart()
		for _, path := range []string{root, root + "?q=edge", "/ui/clusters/edge1", shopPath} {
			assert.Contains(t, h.html(path), "edge1", path)
			assert.NotRegexp(t, "-hidden<|-hidden\"|/ui/sets", h.html(path), path)
		}
		for _, path := range []string{
			"/ui/clusters/edge-hidden", "/ui/clusters/absent", "/ui/clusters/edge-hidden/bundles/shop", "/ui/clusters/edge1%2F..%2Fedge-hidden",
			"/ui/sets", "/ui/sets/edge-set-hidden", "/ui/live?cluster=edge-hidden", "/ui/live?set=*", "/ui/live?cluster=edge1&set=edge-set-hidden",
		} {
			response := h.send(http.MethodGet, path, "")
			assert.Equal(t, http.StatusForbidden, response.Code, path)
			assert.Contains(t, response.Body.String(), fmt.Sprintf("bob (%s of edge1) may not see", role), path)
		}

		h.cookie = whole
		assert.Regexp(t, `edge-hidden"`, h.html(root+"?q=edge"), "the shared index is as it was")
		assert.Regexp(t, `edge-set-hidden"`, h.html(root+"?q=edge"))
	}
}

func TestRevocationEndsASessionItsStreamAndItsLinks(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	unused := h.dashboard.Login(h.logInBob(v1alpha1.RoleViewer, "")).Link
	h.html("/ui/sets")
	revoked, stamps := h.cookie, h.follow(root)
	first := testenv.Receive(t, stamps)
	_, err := h.RevokeUser(t.Context(), storetest.Admin, "bob")
	require.NoError(t, err)
	h.addCluster("later", nil)
	assert.Empty(t, nextAfter(t, stamps, first))
	assert.False(t, h.isLoggedIn())

	h.logInBob(v1alpha1.RoleViewer, "")
	assert.True(t, h.isLoggedIn())
	for _, h.cookie = range []*http.Cookie{revoked, h.redeem(unused)} {
		assert.False(t, h.isLoggedIn(), "they are the earlier bob's")
	}
}

func TestASessionEndsWhenItsUserExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHub(t)
		h.logInBob(v1alpha1.RoleViewer, "15s")
		start := time.Now()
		h.html("/ui/live")
		assert.Equal(t, 15*time.Second, time.Since(start))
		assert.False(t, h.isLoggedIn())
	})
}

func TestASessionFromBeforeThereWereUsersGoesOn(t *testing.T) {
	h := newHub(t)
	stored := fmt.Sprintf(`{"format":1,"sessions":{%q:{"actor":"admin","expires":%q}}}`, digest(h.cookie.Value), time.Now().Add(time.Hour).Format(time.RFC3339))
	require.NoError(t, os.WriteFile(h.config.SessionsFile, []byte(stored), 0o600))
	h.restart()
	assert.Contains(t, h.text("/ui/sets"), "admin Log out")
}
