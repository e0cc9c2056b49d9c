package api_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/hub/api"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

var (
	works    = schema.GroupVersionResource{Group: "work.open-cluster-management.io", Version: "v1", Resource: "manifestworks"}
	clusters = schema.GroupVersionResource{Group: "spokewire.io", Version: "v1alpha1", Resource: "clusters"}
	settings = fixture.ConfigMap("shop", "a", "1")
)

const edge1Works = "/apis/work.open-cluster-management.io/v1/namespaces/edge1/manifestworks"

type hub struct {
	storetest.Store
	t         *testing.T
	url       string
	authority *pki.Authority
}

func start(t *testing.T) hub {
	t.Helper()
	h := hub{Store: storetest.New(t), t: t, authority: testenv.Authority(t)}
	server := httptest.NewUnstartedServer(api.NewHandler(api.Config{
		Store: h.Store.Store, LastSeen: func(string) time.Time { return time.Time{} }, Stopping: t.Context().Done(), Logger: testenv.Logger(t),
	}))
	var err error
	server.TLS, err = h.authority.ServerTLS([]string{"127.0.0.1"}, tls.VerifyClientCertIfGiven)
	require.NoError(t, err)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

// config has no certificate if role is empty.
func (h hub) config(role pki.Role) *rest.Config {
	config := &rest.Config{Host: h.url, QPS: -1, TLSClientConfig: rest.TLSClientConfig{CAData: h.authority.CertificatePEM()}}
	if role != "" {
		var err error
		config.CertData, config.KeyData, err = h.authority.IssueClient(pki.Subject{Role: role, Name: "tester"})
		require.NoError(h.t, err)
	}
	return config
}

func (h hub) client(resource schema.GroupVersionResource, namespace string) dynamic.ResourceInterface {
	return dynamic.NewForConfigOrDie(h.config(pki.Admin)).Resource(resource).Namespace(namespace)
}

func (h hub) send(role pki.Role, method, path, body string) (code int, message string, header http.Header) {
	h.t.Helper()
	client, err := rest.HTTPClientFor(h.config(role))
	require.NoError(h.t, err)
	request, err := http.NewRequestWithContext(h.t.Context(), method, h.url+path, strings.NewReader(body))
	require.NoError(h.t, err)
	response, err := client.Do(request)
	require.NoError(h.t, err)
	defer response.Body.Close()
	var answer struct {
		Message string `json:"message"`
	}
	require.NoError(h.t, json.NewDecoder(response.Body).Decode(&answer))
	return response.StatusCode, answer.Message, response.Header
}

func work(name, options string, manifests ...string) string {
	encoded, err := json.Marshal(fixture.ManifestWork("", name, fixture.Work(options, manifests...)))
	if err != nil {
		panic(err)
	}
	return string(encoded)
}

func TestOnlyAnAdminCertificateIsLetIn(t *testing.T) {
	h := start(t)
	for _, path := range []string{"/apis", edge1Works, "/nothing"} {
		for role, want := range map[pki.Role]int{"": http.StatusUnauthorized, pki.Cluster: http.StatusForbidden} {
			code, _, _ := h.send(role, http.MethodGet, path, "")
			assert.Equal(t, want, code, path)
		}
	}
}

func TestEveryVerbWorksThroughClientGo(t *testing.T) {
	for _, tc := range []struct {
		resource          schema.GroupVersionResource
		namespace, object string
		// A bundle stays until its agent confirms the delete.
		onDelete watch.EventType
	}{
		{works, fixture.Cluster, work("new", "", settings), watch.Modified},
		{clusters, "", `{apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: new}}`, watch.Deleted},
	} {
		t.Run(tc.resource.Resource, func(t *testing.T) {
			h, ctx := start(t), t.Context()
			client := h.client(tc.resource, tc.namespace)
			created, err := client.Create(ctx, fixture.Object(tc.object), metav1.CreateOptions{})
			require.NoError(t, err)
			assert.Equal(t, "tester", h.Events()[len(h.Events())-1].Actor)
			_, err = client.Create(ctx, fixture.Object(tc.object), metav1.CreateOptions{})
			assert.True(t, apierrors.IsAlreadyExists(err), err)

			created.SetLabels(map[string]string{"team": "web"})
			updated, err := client.Update(ctx, created, metav1.UpdateOptions{})
			require.NoError(t, err)
			_, err = client.Update(ctx, created, metav1.UpdateOptions{})
			assert.True(t, apierrors.IsConflict(err), err)

			got, err := client.Get(ctx, "new", metav1.GetOptions{})
			require.NoError(t, err)
			assert.Equal(t, updated, got)
			for selector, want := range map[string][]unstructured.Unstructured{"team=web": {*updated}, "team=other": {}} {
				list, err := h.client(tc.resource, "").List(ctx, metav1.ListOptions{LabelSelector: selector})
				require.NoError(t, err)
				assert.ElementsMatch(t, want, list.Items)
			}

			watcher, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: created.GetResourceVersion()})
			require.NoError(t, err)
			defer watcher.Stop()
			assert.Equal(t, watch.Event{Type: watch.Modified, Object: updated}, testenv.Receive(t, watcher.ResultChan()))
			require.NoError(t, client.Delete(ctx, "new", metav1.DeleteOptions{}))
			assert.Equal(t, tc.onDelete, testenv.Receive(t, watcher.ResultChan()).Type)
		})
	}
}

func TestAWatchOpensWithWhatExists(t *testing.T) {
	h := start(t)
	h.Put("shop", "", "1")
	h.Put("shop2", "", "1")
	watcher, err := h.client(works, fixture.Cluster).Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=shop", SendInitialEvents: new(true)})
	require.NoError(t, err)
	defer watcher.Stop()
	h.Put("shop2", "", "2")
	h.Put("shop", "", "2")
	for _, want := range []string{"ADDED shop", "BOOKMARK ", "MODIFIED shop"} {
		e := testenv.Receive(t, watcher.ResultChan())
		assert.Equal(t, want, fmt.Sprint(e.Type, " ", e.Object.(metav1.Object).GetName()))
	}
}

func TestARefusalNamesFieldAndCauseAndStoresNothing(t *testing.T) {
	h := start(t)
	h.Put("held", "", "1")
	before := h.Events()
	const post, put, held = http.MethodPost, http.MethodPut, edge1Works + "/held"
	sized := func(bytes int) string {
		return strings.Replace(work("a", "", fixture.ConfigMap("a", "a", "VALUE")), "VALUE", strings.Repeat("x", bytes), 1)
	}
	for _, tc := range []struct {
		method, path, body string
		code               int
		message            string
	}{
		{post, edge1Works, work("a", "", settings, `{apiVersion: v1, kind: Pod}`), 422, "spec.workload.manifests[1].metadata.name: Required value"},
		{put, held, work("held", "", `{kind: Pod, metadata: {name: a}}`), 422, "spec.workload.manifests[0].apiVersion: Required value"},
		{post, edge1Works, work("a", "", settings, settings), 422, `spec.workload.manifests[1]: Duplicate value: "ConfigMap shop/a"`},
		{post, strings.Replace(edge1Works, "edge1", "edge9", 1), work("a", "", settings), 422, `metadata.namespace: Invalid value: "edge9": unknown cluster`},
		{post, edge1Works, sized(8 << 20), 422, "spec.workload.manifests: Too long: the bundle has"},
		{post, edge1Works, sized(16 << 20), 413, "size limit of a request is 16 MiB"},
		{post, edge1Works, `{"metadata": {"name": "a"}, "spec": {"workloads": {}}}`, 400, `unknown field "spec.workloads"`},
		{post, edge1Works, `{"metadata":`, 400, "cannot read the body"},
		{post, edge1Works, `{"apiVersion": "v1", "kind": "Pod"}`, 400, `kind "Pod"`},
		{put, held, work("other", "", settings), 400, `metadata.name is "other"`},
		{put, edge1Works + "/absent", work("absent", "", settings), 404, `"absent" not found`},
		{post, "/apis/spokewire.io/v1alpha1/clusters", `{"metadata": {"name": "a.b"}}`, 422, "metadata.name: Invalid value"},
		{http.MethodDelete, held, `{"propagationPolicy": "Orphan"}`, 400, "spec.deleteOption.propagationPolicy"},
		{http.MethodDelete, held, `{"orphanDependents": true}`, 400, "spec.deleteOption.propagationPolicy"},
		{http.MethodDelete, held + "?orphanDependents=true", "", 400, "spec.deleteOption.propagationPolicy"},
		{http.MethodDelete, held + "?propagationPolicy=orphan", "", 400, "spec.deleteOption.propagationPolicy"},
		{post, edge1Works, work("a", `deleteOption: {selectivelyOrphans: {orphaningRules: [{resource: pods, name: a}]}}`, settings), 422, "propagationPolicy: Required"},
		{http.MethodDelete, held, `{"preconditions": {"uid": "other"}}`, 409, "its UID is"},
		{put, held + "?from=2", work("held", fixture.Orphan, settings), 409, "it is at version 1, not 2"},
		{post, held + "/rollback?from=0", `{"to": 1}`, 409, "it is at version 1, not 0"},
		{post, held + "/rollback?from=x", `{"to": 1}`, 400, `from is "x"`},
		{http.MethodPatch, held, `{}`, 415, "a patch must be"},
		{http.MethodPatch, edge1Works, `{}`, 405, "PATCH is not supported"},
		{post, "/api/v1/namespaces", `{}`, 405, "stands for a cluster"},
		{post, edge1Works + "?fieldManager=%1b", work("a", "", settings), 400, "fieldManager"},
		{http.MethodGet, "/api/v1/namespaces/edge9", "", 404, `there is no cluster "edge9"`},
		{http.MethodGet, "/api/v1/events", "", 400, "events of one object"},
		{http.MethodGet, edge1Works + "?continue=nonsense", "", 400, "not a token"},
		{http.MethodGet, edge1Works + "?resourceVersionMatch=Exact&resourceVersion=999", "", 410, "list again"},
		{http.MethodGet, edge1Works + "?watch=true&resourceVersion=999", "", 410, "list again"},
		{http.MethodGet, edge1Works + "?fieldSelector=spec.a=b", "", 400, "fieldSelector takes"},
	} {
		code, message, _ := h.send(pki.Admin, tc.method, tc.path, tc.body)
		assert.Equal(t, tc.code, code, tc.message)
		assert.Contains(t, message, tc.message)
	}
	assert.Equal(t, before, h.Events())
}

func TestADryRunStoresNothing(t *testing.T) {
	h := start(t)
	h.Put("held", "", "1")
	before := h.Events()
	for _, request := range [][3]string{
		{http.MethodPost, "?dryRun=All", work("a", "", settings)},
		{http.MethodPut, "/held?dryRun=All", work("held", fixture.Orphan, settings)},
		{http.MethodDelete, "/held", `{"dryRun": ["All"]}`},
	} {
		code, message, _ := h.send(pki.Admin, request[0], edge1Works+request[1], request[2])
		assert.Less(t, code, 300, message)
	}
	assert.Equal(t, before, h.Events())
}

func TestWhatHasNoEffectGetsAWarning(t *testing.T) {
	h := start(t)
	for options, warning := range map[string]string{
		fixture.OrphanOnly("resource: pods, name: a"):                                                `^$`,
		fixture.OrphanOnly("resource: pods, name: '*'"):                                              "no wildcard",
		`deleteOption: {propagationPolicy: SelectivelyOrphan}`:                                       "there are none",
		fixture.ServerSide("ignoreFields: [{jsonPaths: [.a]}]"):                                      `^$`,
		fixture.ServerSide("ignoreFields: [{jqPathExpressions: ['.a[']}]"):                           "will not apply.*jq expression",
		fixture.Strategy("serverSideApply: {ignoreFields: [{jsonPaths: [.a]}]}"):                     "only under the strategy",
		`deleteOption: {ttlSecondsAfterFinished: 1}`:                                                 "never finishes",
		"deleteOption: {ttlSecondsAfterFinished: 1}\n" + fixture.Rules("pods", fixture.CompleteRule): `^$`,
		fixture.Rules("pods", "{type: WellKnownConditions, condition: Ready}"):                       "knows only the condition Complete",
		fixture.Rules("pods", "{type: CEL, condition: Ready}"):                                       "always True",
	} {
		_, _, header := h.send(pki.Admin, http.MethodPost, edge1Works+"?dryRun=All", work("a", options, settings))
		assert.Regexp(t, warning, header.Get("Warning"))
	}
}
