package web

import (
	"encoding/base64"
	"fmt"
	"html"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// putSecrets has a value in each place that a bundle and its status have for one.
func (h *hub) putSecrets(value string) {
	secret := fmt.Sprintf(`{"apiVersion":"v1","kind":"Secret","metadata":{"namespace":"shop","name":"keys"},"stringData":{"key":%q}}`, value)
	const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	work := fixture.ManifestWork(shop.Cluster, shop.Bundle, fixture.Work("",
		fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: keys, annotations: {%s: %q}}, data: {a: %s}, stringData: {b: %s}}`,
			lastApplied, secret, base64.StdEncoding.EncodeToString([]byte(value)), value),
		fmt.Sprintf(`{apiVersion: example.com/v1, kind: Wrapper, metadata: {namespace: shop, name: outer}, spec: {inner: %s}}`, secret),
	))
	work.Annotations = map[string]string{lastApplied: secret, "copy": secret}
	h.putWork(work)

	refusal := `Secret "keys" is invalid: data[a]: Invalid value: "` + value + `"`
	h.report(shop, conditions("Applied False Failed Secret shop/keys: "+refusal), entry("Secret", "keys", "Applied False Failed "+refusal))
	verdict := "Healthy False ConditionRuleEvaluated "
	h.report(shop, conditions(applied, verdict+"Secret shop/keys: the key is "+value),
		withFeedback(entry("Secret", "keys", applied, verdict+"the key is "+value), "key", workv1.FieldValue{String: &value}),
		withFeedback(entry("Wrapper", "outer", applied), "inner", workv1.FieldValue{JsonRaw: &secret}))
}

// haltOnSecret makes a set whose rollout halts on a message that quotes a value.
func (h *hub) haltOnSecret(value string) {
	set := fixture.Parse[*v1alpha1.BundleSet](`{metadata: {name: keys}, spec: {clusterSelector: {}, rollout: {}, template: {defaults: {a: ` + value + `}}}}`)
	set.Spec.Template.Spec = fixture.Work("", `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: keys}, stringData: {a: "${spokewire:values.a}", b: `+value+`}}`)
	_, err := h.CreateSet(h.tb.Context(), storetest.Admin, set)
	require.NoError(h.tb, err)
	defer h.runRollouts()()
	awaitText := func(text string) {
		testenv.Eventually(h.tb, func(c *assert.CollectT) { assert.Contains(c, h.text("/ui/sets"), text) })
	}
	awaitText("1 updating")
	refusal := `Secret "keys" is invalid: data[a]: Invalid value: "` + value + `"`
	h.report(store.Scope{Cluster: shop.Cluster, Bundle: "keys"}, conditions("Applied False Failed Secret shop/keys: "+refusal), entry("Secret", "keys", "Applied False Failed "+refusal))
	awaitText("1 failed")
}

var links = regexp.MustCompile(`(?:href|src|data-live)="(/ui/[^"]*)"`)

func TestNoRouteCarriesTheValueOfASecret(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	h.setLink(shop.Cluster, store.Online)
	h.putSecrets("hunter2-first")
	h.putSecrets("hunter2-other")
	// For these two the hub puts the agent's messages into words of its own.
	h.setLink(shop.Cluster, store.Offline)
	h.setLink(shop.Cluster, store.Online)
	h.asAgent(shop, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordMissing(b) })
	h.haltOnSecret("hunter2-third")
	close(h.stop) // A stream ends after its first event.

	visited, redacted := map[string]bool{}, 0
	mux := http.NewServeMux()
	for pattern, serve := range h.dashboard.routes() {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			visited[pattern] = true
			serve(w, r)
		})
	}
	h.handler = mux
	check := func(path string, response *httptest.ResponseRecorder) string {
		answer := html.UnescapeString(fmt.Sprint(response.Header(), response.Body))
		require.Less(t, response.Code, http.StatusInternalServerError, path)
		require.NotContains(t, answer, "hunter2", path)
		require.NotContains(t, answer, base64.StdEncoding.EncodeToString([]byte("hunter")), path)
		redacted += strings.Count(answer, "REDACTED")
		return answer
	}

	queue := []string{root, "/ui/login", "/ui/nothing", shopPath + "?view=changes&from=2&at=6"}
	for i := 0; i < len(queue); i++ {
		for _, link := range links.FindAllStringSubmatch(check(queue[i], h.send(http.MethodGet, queue[i], "")), -1) {
			// The timeline of versions has a part of the whole one, and another "from" only swaps the sides.
			if !slices.Contains(queue, link[1]) && !strings.Contains(link[1], "from=") && (!strings.Contains(link[1], "events=") || !strings.Contains(link[1], "&")) {
				queue = append(queue, link[1])
			}
		}
	}
	for _, path := range []string{"/ui/login", "/ui/logout"} {
		check(path, h.send(http.MethodPost, path, ""))
	}
	assert.ElementsMatch(t, slices.Collect(maps.Keys(h.dashboard.routes())), slices.Collect(maps.Keys(visited)))
	assert.Contains(t, queue, shopPath+"?at=7&object=Secret%2Fshop%2Fkeys")
	assert.Contains(t, queue, shopPath+"?at=8&view=changes")
	assert.Positive(t, redacted)
}
