package api_test

import (
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// The callers that a route lets in when it is asked about edge1. A name that ends in a digit is limited to that edge.
const (
	adminsOnly     = "boss"
	editorsOfEdge1 = "boss editor1"
	fleetReaders   = "boss viewer"
	readersOfEdge1 = "boss viewer editor1 viewer1"
	everyRole      = "boss viewer editor1 viewer1 editor2 viewer2"
	// byItself marks a route that takes no user's token, and has its own tests of whom it lets in.
	byItself = ""
)

// decisions must have every route. One that is open to viewers also needs a request in TestNoAnswerToAViewerHasASecret.
func decisions() map[string]string {
	const (
		bundles = workAPI + "/namespaces/{namespace}/manifestworks"
		set     = ownAPI + "/bundlesets/{name}"
	)
	all := map[string]string{
		"GET " + allWorks:                      everyRole,
		"GET " + bundles:                       readersOfEdge1,
		"GET " + bundles + "/{name}":           readersOfEdge1,
		"GET " + bundles + "/{name}/version":   readersOfEdge1,
		"POST " + bundles:                      editorsOfEdge1,
		"PUT " + bundles + "/{name}":           editorsOfEdge1,
		"PATCH " + bundles + "/{name}":         editorsOfEdge1,
		"DELETE " + bundles + "/{name}":        editorsOfEdge1,
		"POST " + bundles + "/{name}/overrule": editorsOfEdge1,
		"POST " + bundles + "/{name}/rollback": editorsOfEdge1,

		"GET " + ownAPI + "/clusters":                     everyRole,
		"GET " + ownAPI + "/clusters/{name}":              readersOfEdge1,
		"POST " + ownAPI + "/clusters":                    adminsOnly,
		"PUT " + ownAPI + "/clusters/{name}":              adminsOnly,
		"PATCH " + ownAPI + "/clusters/{name}":            adminsOnly,
		"DELETE " + ownAPI + "/clusters/{name}":           adminsOnly,
		"POST " + ownAPI + "/clusters/{name}/credentials": adminsOnly,

		"POST " + ownAPI + "/clusters/{name}/revoke":  adminsOnly,
		"POST " + ownAPI + "/clusters/{name}/readmit": adminsOnly,
		"POST " + ownAPI + "/clusters/{name}/renew":   byItself,
		"POST " + ownAPI + "/join":                    byItself,
		"POST " + ownAPI + "/tokens":                  adminsOnly,
		"GET " + ownAPI + "/tokens":                   adminsOnly,
		"DELETE " + ownAPI + "/tokens/{id}":           adminsOnly,
		"GET " + ownAPI + "/keys":                     adminsOnly,
		"POST " + ownAPI + "/keys/rotate":             adminsOnly,
		"POST " + ownAPI + "/keys/retire":             adminsOnly,

		"GET /api/v1/namespaces":                    everyRole,
		"GET /api/v1/namespaces/{name}":             readersOfEdge1,
		"GET /api/v1/namespaces/{namespace}/events": readersOfEdge1,
		"GET /api/v1/events":                        readersOfEdge1,

		"GET " + ownAPI + "/bundlesets":  fleetReaders,
		"GET " + set:                     fleetReaders,
		"GET " + set + "/clusters":       fleetReaders,
		"GET " + set + "/history":        fleetReaders,
		"GET " + set + "/preview":        fleetReaders,
		"POST " + ownAPI + "/bundlesets": adminsOnly,
		"PUT " + set:                     adminsOnly,
		"PATCH " + set:                   adminsOnly,
		"DELETE " + set:                  adminsOnly,
		"POST " + set + "/pause":         adminsOnly,
		"POST " + set + "/resume":        adminsOnly,
		"POST " + set + "/undo":          adminsOnly,
		"POST " + set + "/preview":       adminsOnly,

		"GET " + ownAPI + "/moment":       everyRole,
		"GET " + ownAPI + "/history":      readersOfEdge1,
		"GET " + ownAPI + "/explain":      readersOfEdge1,
		"GET " + ownAPI + "/log":          readersOfEdge1,
		"GET " + ownAPI + "/traffic":      adminsOnly,
		"GET " + ownAPI + "/backup":       adminsOnly,
		"GET " + ownAPI + "/log/verify":   adminsOnly,
		"POST " + ownAPI + "/log/rebuild": adminsOnly,
		"POST " + ownAPI + "/log/erase":   adminsOnly,

		"GET " + ownAPI + "/users":           adminsOnly,
		"POST " + ownAPI + "/users":          adminsOnly,
		"DELETE " + ownAPI + "/users/{name}": adminsOnly,
		"GET " + ownAPI + "/whoami":          everyRole,
		"POST " + ownAPI + "/logins":         everyRole,

		"POST /apis/authentication.k8s.io/v1/selfsubjectreviews": everyRole,
	}
	// These only say that a path or a method is not served.
	for _, path := range []string{
		"/", allWorks, bundles, bundles + "/{name}", ownAPI + "/clusters", ownAPI + "/clusters/{name}", ownAPI + "/bundlesets", set, "/api/v1/namespaces", "/api/v1/namespaces/{name}",
	} {
		all[path] = everyRole
	}
	for _, path := range []string{"/api", "/api/v1", "/apis", "/apis/spokewire.io", ownAPI, "/apis/work.open-cluster-management.io", workAPI, "/version"} {
		all["GET "+path], all["GET "+path+"/{$}"] = everyRole, everyRole
	}
	for _, path := range []string{"v2", "v3", "v3" + ownAPI, "v3" + workAPI} {
		all["GET /openapi/"+path] = everyRole
	}
	return all
}

// patternsIn digs the patterns out of a mux, which has no way to list them. If net/http moves them, it finds none, and the test fails.
func patternsIn(v reflect.Value) (patterns []string) {
	switch v.Kind() {
	case reflect.Pointer:
		return patternsIn(v.Elem())
	case reflect.Struct:
		if v.Type().String() == "http.pattern" {
			return []string{v.FieldByName("str").String()}
		}
		for _, field := range v.Fields() {
			patterns = append(patterns, patternsIn(field)...)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			patterns = append(patterns, patternsIn(item)...)
		}
	default:
	}
	return patterns
}

// requestFor returns "METHOD PATH" about edge1, or its bundle or set "shop".
func requestFor(pattern string) string {
	if strings.HasPrefix(pattern, "/") {
		pattern = "OPTIONS " + pattern
	}
	return strings.NewReplacer("{$}", "", "{namespace}", "edge1", "clusters/{name}", "clusters/edge1", "namespaces/{name}", "namespaces/edge1", "{name}", "shop", "{id}", "1").
		Replace(pattern) + "?cluster=edge1"
}

func (o *office) patternOf(line string) string {
	method, path, _ := strings.Cut(line, " ")
	_, pattern := o.mux.Handler(httptest.NewRequestWithContext(o.t.Context(), method, path, nil))
	return pattern
}

func TestEveryRouteHasADecisionForEveryRole(t *testing.T) {
	o := newOffice(t)
	o.addBundle("edge1", "shop")
	_, err := o.CreateSet(t.Context(), storetest.Admin, fixture.Set("", fixture.Work("", settings)))
	require.NoError(t, err)
	tokens := map[string]string{
		"boss": o.user("boss", v1alpha1.RoleAdmin), "viewer": o.user("viewer", v1alpha1.RoleViewer),
		"editor1": o.user("editor1", v1alpha1.RoleEditor, "edge1"), "viewer1": o.user("viewer1", v1alpha1.RoleViewer, "edge1"),
		"editor2": o.user("editor2", v1alpha1.RoleEditor, "edge2"), "viewer2": o.user("viewer2", v1alpha1.RoleViewer, "edge2"),
	}
	unknown := []string{"", "nonsense", o.user("gone", v1alpha1.RoleAdmin), o.add(v1alpha1.UserRequest{Name: "late", Rights: v1alpha1.Rights{Role: v1alpha1.RoleAdmin}, TTL: "1ns"})}
	o.revoke("gone")
	before := o.Events()

	routes := slices.Compact(slices.Sorted(slices.Values(patternsIn(reflect.ValueOf(o.mux)))))
	require.ElementsMatch(t, routes, slices.Collect(maps.Keys(decisions())), "decide whom each route lets in")
	for pattern, allowed := range decisions() {
		if allowed == byItself {
			continue
		}
		t.Run(pattern, func(t *testing.T) {
			line := requestFor(pattern)
			require.Equal(t, pattern, o.patternOf(line))
			if strings.HasSuffix(pattern, "/events") {
				line += "&fieldSelector=involvedObject.name=edge1"
			}
			for _, token := range unknown {
				o.ask(token, line, "").refusal(t, http.StatusUnauthorized)
			}
			for name, token := range tokens {
				if slices.Contains(strings.Fields(allowed), name) {
					a := o.ask(token, line+"&dryRun=All", "")
					assert.NotContains(t, []int{http.StatusUnauthorized, http.StatusForbidden}, a.code, "%s: %s", name, a.body)
					continue
				}
				for _, line := range []string{line, line + "&dryRun=All"} {
					assert.Regexp(t, `^user `+name+` \(.+\) may not .+; that takes an admin`, o.ask(token, line, "").refusal(t, http.StatusForbidden))
				}
			}
		})
	}
	assert.Equal(t, before, o.Events())
}

// withNeighbours returns a hub whose edge1 and edge3 lie between clusters that have "hidden" in every name.
func withNeighbours(t *testing.T) *office {
	t.Helper()
	o := newOffice(t)
	for _, name := range []string{"a-hidden", "edge1-hidden", "edge2-hidden", "edge3", "z-hidden"} {
		o.addCluster(`metadata: {name: ` + name + `}`)
		o.addBundle(name, "shop")
	}
	o.addBundle("edge1", "shop")
	return o
}

func TestAUserSeesOnlyItsOwnClusters(t *testing.T) {
	o := withNeighbours(t)
	for _, role := range []v1alpha1.Role{v1alpha1.RoleEditor, v1alpha1.RoleViewer} {
		token := o.user(string(role), role, "edge1", "edge3", "unregistered")
		for _, path := range []string{
			allWorks, allWorks + "?watch=true", allWorks + "?at=2099-01-01T00:00:00Z", allWorks + "?fieldSelector=metadata.name=shop",
			ownAPI + "/clusters", ownAPI + "/clusters?watch=true", "/api/v1/namespaces", "/api/v1/namespaces?watch=true",
			ownAPI + "/explain", ownAPI + "/explain?cluster=&bundle=shop",
		} {
			for _, accept := range forms {
				body := o.get(token, path, "Accept", accept)
				assert.Regexp(t, `(?s)"edge1".*"edge3"`, body, path)
				assert.NotContains(t, body, "hidden", path)
			}
		}
		assert.Contains(t, o.get(token, ownAPI+"/explain"), `"bundles":2`)
		assert.NotContains(t, o.get(token, allWorks+"?fieldSelector=metadata.namespace=z-hidden"), "shop")
		assert.NotContains(t, o.get(token, ownAPI+"/log?cluster=edge1&cluster=z-hidden"), "hidden")

		for _, path := range []string{allWorks, ownAPI + "/clusters"} {
			var first, second metav1.PartialObjectMetadataList
			require.NoError(t, json.Unmarshal([]byte(o.get(token, path+"?limit=1")), &first))
			cursor, err := base64.RawURLEncoding.DecodeString(first.Continue)
			require.NoError(t, err)
			assert.NotContains(t, string(cursor), "hidden")
			require.NoError(t, json.Unmarshal([]byte(o.get(token, path+"?limit=1&continue="+first.Continue)), &second))
			require.Len(t, second.Items, 1)
			assert.Contains(t, second.Items[0].Namespace+second.Items[0].Name, "edge3")
			assert.Empty(t, second.Continue)
		}
	}
}

func TestAWatchPassesOverOtherClusters(t *testing.T) {
	o := withNeighbours(t)
	lines := o.follow(o.user("alice", v1alpha1.RoleEditor, "edge1"), allWorks+"?watch=true&resourceVersion=1")
	assert.Contains(t, testenv.Receive(t, lines), `"namespace":"edge1"`)
	o.setLink("z-hidden", "offline") // That changes each of its bundles.
	o.addBundle("z-hidden", "more")
	o.addBundle("edge1", "more")
	assert.Contains(t, testenv.Receive(t, lines), `"name":"more","namespace":"edge1"`)
}

func TestAnEditorFindsNoWayOutOfItsClusters(t *testing.T) {
	o := withNeighbours(t)
	token := o.user("alice", v1alpha1.RoleEditor, "edge1")
	before := o.Events()
	elsewhere := strings.Replace(work("shop", "", settings), `"name":"shop"`, `"name":"shop","namespace":"edge3"`, 1)
	const events = "GET /api/v1/namespaces/edge1/events?fieldSelector=involvedObject.name="
	for _, tc := range []struct {
		line, contentType, body string
		code                    int
	}{
		{"POST " + edge1Works, "", elsewhere, 400},
		{"PUT " + edge1Works + "/shop", "", elsewhere, 400},
		{"PATCH " + edge1Works + "/shop", string(merge), `{"metadata": {"namespace": "edge3"}}`, 400},
		{"PATCH " + edge1Works + "/shop", string(jsonPatch), `[{"op": "replace", "path": "/metadata/namespace", "value": "edge3"}]`, 400},
		{"PATCH " + edge1Works + "/shop?fieldManager=a", string(apply), elsewhere, 400},
		{"POST " + allWorks, "", elsewhere, 405},
		{"POST " + edge1Works, "", work("../edge3/shop", "", settings), 422},
		{"DELETE " + edge1Works + "/..%2Fedge3%2Fshop", "", "", 404},
		{"GET " + edge1Works + "/..%2Fedge3%2Fshop/version", "", "", 404},
		{"GET " + workAPI + "/namespaces/edge1%2F..%2Fedge3/manifestworks", "", "", 403},
		{"GET " + workAPI + "/namespaces/edge1-hidden/manifestworks", "", "", 403},
		{"GET " + workAPI + "/namespaces/edge/manifestworks", "", "", 403},
		{"GET " + workAPI + "/namespaces/edge1/../edge3/manifestworks", "", "", 307},
		{"GET " + ownAPI + "/history?cluster=", "", "", 403},
		{"GET " + ownAPI + "/history?cluster=edge1&bundle=../edge3/shop", "", "", 404},
		{"GET " + ownAPI + "/log", "", "", 403},
		{"GET " + ownAPI + "/log?cluster=&cluster=edge1", "", "", 403},
		{events + "edge3", "", "", 403},
		{events + "shop,involvedObject.kind=BundleSet", "", "", 403},
		{"GET /api/v1/events?fieldSelector=involvedObject.name=edge3,involvedObject.kind=ManifestWork", "", "", 403},
	} {
		a := o.ask(token, tc.line, tc.body, "Content-Type", tc.contentType)
		assert.Equal(t, tc.code, a.code, "%s: %s", tc.line, a.body)
	}
	assert.Equal(t, before, o.Events())

	refusalOf := func(cluster string) string {
		return strings.ReplaceAll(o.ask(token, "GET "+workAPI+"/namespaces/"+cluster+"/manifestworks/shop", "").body, cluster, "")
	}
	assert.Equal(t, refusalOf("edge3"), refusalOf("absent"), "a refusal does not tell what exists")
}
