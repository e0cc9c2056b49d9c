package api_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/api"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	ownAPI   = "/apis/spokewire.io/v1alpha1"
	workAPI  = "/apis/work.open-cluster-management.io/v1"
	allWorks = workAPI + "/manifestworks"
)

// office is a hub whose callers have tokens. Each of its tests also shows that none of those is logged or stored.
type office struct {
	storetest.Store
	t      *testing.T
	mux    *http.ServeMux
	tokens []string
}

func newOffice(t *testing.T) *office {
	t.Helper()
	o := &office{Store: storetest.New(t), t: t}
	logged, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	o.mux = api.NewMux(api.Config{
		Store: o.Store.Store, Stopping: t.Context().Done(), Logger: slog.New(slog.NewTextHandler(logged, nil)),
		LastSeen: func(string) time.Time { return time.Time{} }, Online: func() bool { return true }, Verify: o.Verify,
		Login:  func(v1alpha1.User) v1alpha1.Login { return v1alpha1.Login{} },
		Backup: func(context.Context, io.Writer) error { return nil },
		RecordTraffic: func(ctx context.Context, w io.Writer, _ string, _ bool) error {
			_, err := io.WriteString(w, "{}\n")
			<-ctx.Done()
			return err
		},
	})
	t.Cleanup(func() {
		require.NoError(t, logged.Close())
		text, err := os.ReadFile(logged.Name())
		require.NoError(t, err)
		for _, token := range o.tokens {
			assert.NotContains(t, string(text), secretOf(token))
		}
	})
	return o
}

func secretOf(token string) string { return token[strings.LastIndexByte(token, '.')+1:] }

// user returns the token of a new one.
func (o *office) user(name string, role v1alpha1.Role, clusters ...string) string {
	o.t.Helper()
	return o.add(v1alpha1.UserRequest{Name: name, Rights: v1alpha1.Rights{Role: role, Clusters: clusters}})
}

func (o *office) add(want v1alpha1.UserRequest) string {
	o.t.Helper()
	added, err := o.AddUser(o.t.Context(), storetest.Admin, want)
	require.NoError(o.t, err)
	o.tokens = append(o.tokens, added.Token)
	for _, e := range o.Events() {
		require.NotContains(o.t, string(e.Data), secretOf(added.Token))
	}
	return added.Token
}

func (o *office) revoke(name string) {
	o.t.Helper()
	_, err := o.RevokeUser(o.t.Context(), storetest.Admin, name)
	require.NoError(o.t, err)
}

func (o *office) addCluster(text string) {
	o.t.Helper()
	_, err := o.CreateCluster(o.t.Context(), storetest.Admin, fixture.Parse[*v1alpha1.Cluster](text))
	require.NoError(o.t, err)
}

func (o *office) addBundle(cluster, name string) {
	o.t.Helper()
	_, err := o.CreateBundle(o.t.Context(), storetest.Admin, fixture.ManifestWork(cluster, name, fixture.Work("", settings)))
	require.NoError(o.t, err)
}

// answer is all that a caller gets.
type answer struct {
	code       int
	body, head string
}

// hangUp ends a stream once it has sent something.
type hangUp struct {
	*httptest.ResponseRecorder
	cancel func()
}

func (h hangUp) Flush() {
	if h.Body.Len() > 0 {
		h.cancel()
	}
}

// ask takes "METHOD PATH", and headers as pairs of name and value.
func (o *office) ask(token, line, body string, headers ...string) answer {
	ctx, cancel := context.WithTimeout(o.t.Context(), testenv.Patience)
	defer cancel()
	method, path, _ := strings.Cut(line, " ")
	request := httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := hangUp{httptest.NewRecorder(), cancel}
	if strings.Contains(path, "/log?") { // An export ends by itself.
		response.cancel = func() {}
	}
	o.mux.ServeHTTP(response, request)
	return answer{response.Code, response.Body.String(), fmt.Sprint(response.Header())}
}

func (o *office) get(token, path string, headers ...string) string {
	o.t.Helper()
	a := o.ask(token, "GET "+path, "", headers...)
	require.Equal(o.t, http.StatusOK, a.code, "%s: %s", path, a.body)
	return a.body
}

// refusal returns the message of a Status with a code.
func (a answer) refusal(t *testing.T, code int) string {
	t.Helper()
	require.Equal(t, code, a.code, a.body)
	status := fixture.Parse[metav1.Status](a.body)
	require.Equal(t, "Status", status.Kind)
	return status.Message
}

// follow opens a stream. The channel has its lines, and is closed when it ends.
func (o *office) follow(token, path string) <-chan string {
	o.t.Helper()
	server := httptest.NewServer(o.mux)
	o.t.Cleanup(server.Close)
	request, err := http.NewRequestWithContext(o.t.Context(), http.MethodGet, server.URL+path, nil)
	require.NoError(o.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := server.Client().Do(request) //nolint:bodyclose // The reader does.
	require.NoError(o.t, err)
	require.Equal(o.t, http.StatusOK, response.StatusCode)
	lines := make(chan string, 64)
	go func() {
		defer close(lines)
		defer response.Body.Close()
		for scanner := bufio.NewScanner(response.Body); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	return lines
}

func TestAUserIsAddedListedAndRevoked(t *testing.T) {
	o := newOffice(t)
	boss := o.user("boss", v1alpha1.RoleAdmin)
	const want = `{"name": "a.b@example.com", "role": "editor", "clusters": ["edge9", "edge1", "edge9"]}`
	before := o.Events()
	assert.NotContains(t, o.ask(boss, "POST "+ownAPI+"/users?dryRun=All", want).body, "token")
	assert.Equal(t, before, o.Events())

	a := o.ask(boss, "POST "+ownAPI+"/users", want)
	require.Equal(t, http.StatusCreated, a.code, a.body)
	assert.Contains(t, a.head, "there is no cluster edge9")
	assert.Contains(t, a.head, "no-store")
	var added v1alpha1.AddedUser
	require.NoError(t, json.Unmarshal([]byte(a.body), &added))
	o.tokens = append(o.tokens, added.Token)
	assert.Contains(t, o.get(added.Token, ownAPI+"/whoami"), `"role":"editor","clusters":["edge1","edge9"]`)
	assert.Contains(t, o.ask(boss, "POST "+ownAPI+"/users", want).refusal(t, http.StatusConflict), "hub user revoke a.b@example.com")

	require.Equal(t, http.StatusCreated, o.ask(added.Token, "POST "+edge1Works, work("shop", "", settings)).code)
	assert.Contains(t, o.get(boss, ownAPI+"/history?cluster=edge1&bundle=shop"), `"actor":"a.b@example.com"`)

	assert.NotContains(t, o.ask(boss, "DELETE "+ownAPI+"/users/"+added.Token, "").refusal(t, http.StatusNotFound), secretOf(added.Token))
	assert.Contains(t, o.ask(boss, "DELETE "+ownAPI+"/users/admin", "").refusal(t, http.StatusBadRequest), "cannot be revoked")
	require.Equal(t, http.StatusOK, o.ask(boss, "DELETE "+ownAPI+"/users/a.b@example.com", "").code)
	assert.Contains(t, o.ask(added.Token, "GET /apis", "").refusal(t, http.StatusUnauthorized), "user a.b@example.com was revoked at")
	before = o.Events()
	require.Equal(t, http.StatusOK, o.ask(boss, "DELETE "+ownAPI+"/users/a.b@example.com", "").code)
	assert.Equal(t, before, o.Events())
	listed := o.get(boss, ownAPI+"/users")
	assert.Regexp(t, `"name":"a.b@example.com".*"createdBy":"boss".*"revokedBy":"boss".*"name":"boss"`, listed)
	assert.NotContains(t, listed, "token")

	o.get(o.user("a.b@example.com", v1alpha1.RoleViewer), "/apis")
	o.ask(added.Token, "GET /apis", "").refusal(t, http.StatusUnauthorized) // The name's return does not revive its old token.
}

func TestABadUserIsRefused(t *testing.T) {
	o := newOffice(t)
	boss := o.user("boss", v1alpha1.RoleAdmin)
	before := o.Events()
	refusals := map[string]string{
		`"name": "admin", "role": "admin"`:                       "has an actor of this name",
		`"name": "hub", "role": "admin"`:                         "has an actor of this name",
		`"name": "a", "role": "root"`:                            `role: Unsupported value: "root"`,
		`"name": "a"`:                                            "role: Unsupported value",
		`"name": "a", "role": "editor"`:                          "clusters: Required value",
		`"name": "a", "role": "admin", "clusters": ["edge1"]`:    "an admin has every cluster",
		`"name": "a", "role": "viewer", "clusters": [""]`:        "not the name of a cluster",
		`"name": "a", "role": "editor", "clusters": ["*"]`:       "no wildcards",
		`"name": "a", "role": "editor", "clusters": ["edge1/a"]`: "not the name of a cluster",
		`"name": "a", "role": "viewer", "ttl": "0s"`:             "must be above 0",
		`"name": "a", "role": "viewer", "ttl": "-1h"`:            "must be above 0",
		`"name": "a", "role": "viewer", "ttl": 5`:                "with its unit",
	}
	for _, name := range []string{"", "hub:ttl", "cluster:edge1", "Admin", "admin ", "admin\n", "\u0430dmin", "a/b", "-a", strings.Repeat("a", 64), boss} {
		refusals[fmt.Sprintf(`"name": %q, "role": "admin"`, name)] = "a name has 1 to 63"
	}
	for fields, cause := range refusals {
		message := o.ask(boss, "POST "+ownAPI+"/users", "{"+fields+"}").refusal(t, http.StatusUnprocessableEntity)
		assert.Contains(t, message, cause, fields)
		assert.NotContains(t, message, secretOf(boss))
	}
	assert.Equal(t, before, o.Events())
}

func TestAWrongTokenLearnsNothing(t *testing.T) {
	o := newOffice(t)
	alice, bob := o.user("alice", v1alpha1.RoleAdmin), o.user("bob", v1alpha1.RoleViewer)
	o.revoke("bob")
	var stored struct {
		TokenHash string `json:"tokenHash"`
	}
	require.NoError(t, json.Unmarshal(o.Events()[2].Data, &stored))
	require.NotEmpty(t, stored.TokenHash)
	for _, token := range []string{
		" ", ".", "\xff.\x00", alice + "A", bob + "A", strings.Replace(bob, "bob", "alice", 1), strings.Replace(alice, "alice", "nobody", 1),
		strings.Replace(alice, secretOf(alice), stored.TokenHash, 1), newOffice(t).user("alice", v1alpha1.RoleAdmin),
	} {
		assert.Equal(t, `the hub does not know this token: it was replaced, or is another hub's; an admin can issue a new kubeconfig with "hub user add"`,
			o.ask(token, "GET /apis", "").refusal(t, http.StatusUnauthorized))
	}
}

func TestRevocationEndsEveryStreamOfThatUserAlone(t *testing.T) {
	const watch = allWorks + "?watch=true"
	for _, path := range []string{watch, ownAPI + "/history?cluster=edge1&follow=true", ownAPI + "/traffic"} {
		for _, thenWrite := range []bool{false, true} {
			o := newOffice(t)
			o.addBundle("edge1", "shop")
			lines, others := o.follow(o.user("alice", v1alpha1.RoleAdmin), path), o.follow(o.user("bob", v1alpha1.RoleViewer), watch)
			require.NotEmpty(t, testenv.Receive(t, lines))
			require.NotEmpty(t, testenv.Receive(t, others))
			if o.revoke("alice"); thenWrite {
				o.addBundle("edge1", "later")
				assert.Contains(t, testenv.Receive(t, others), "later")
			}
			if path == watch {
				assert.Regexp(t, `"type":"ERROR".*user alice was revoked.*"code":401`, testenv.Receive(t, lines))
			}
			assert.Empty(t, testenv.Receive(t, lines), path)
		}
	}
}

func TestExpiryEndsAWatchOnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOffice(t)
		const ttl = 5 * time.Second
		token := o.add(v1alpha1.UserRequest{Name: "guest", Rights: v1alpha1.Rights{Role: v1alpha1.RoleViewer}, TTL: v1alpha1.Duration(ttl.String())})
		start := time.Now()
		assert.Regexp(t, `"type":"ERROR".*user guest expired at.*"code":401`, o.get(token, allWorks+"?watch=true"))
		assert.Equal(t, ttl, time.Since(start))
		assert.Contains(t, o.ask(token, "GET /apis", "").refusal(t, http.StatusUnauthorized), "user guest expired at")
		o.get(o.user("guest", v1alpha1.RoleViewer), "/apis")
	})
}

func TestAWriteWhoseBodyComesAfterTheRevocationIsNotStored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOffice(t)
		body, sender := io.Pipe()
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, edge1Works, body)
		request.Header.Set("Authorization", "Bearer "+o.user("alice", v1alpha1.RoleEditor, "edge1"))
		response := httptest.NewRecorder()
		go o.mux.ServeHTTP(response, request)
		synctest.Wait()
		o.revoke("alice")
		synctest.Wait()
		before := o.Events()
		_, err := io.WriteString(sender, work("shop", "", settings))
		require.NoError(t, err)
		require.NoError(t, sender.Close())
		synctest.Wait()
		assert.Equal(t, http.StatusUnauthorized, response.Code)
		assert.Equal(t, before, o.Events())
	})
}
