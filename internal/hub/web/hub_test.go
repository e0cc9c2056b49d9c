package web

import (
	"bytes"
	"errors"
	"html"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

const shopPath = "/ui/clusters/edge1/bundles/shop"

var (
	shop = store.Scope{Cluster: fixture.Cluster, Bundle: "shop"}
	// alice has an admin certificate.
	alice = v1alpha1.User{Name: "alice"}
)

// hub is a dashboard on a store to which the test plays the agents.
type hub struct {
	storetest.Store
	tb        testing.TB
	config    Config
	dashboard *Dashboard
	handler   http.Handler
	cookie    *http.Cookie
	logged    bytes.Buffer
	stop      chan struct{}
}

// newHub returns one that is logged in to.
func newHub(tb testing.TB) *hub {
	tb.Helper()
	h := &hub{Store: storetest.New(tb), tb: tb, stop: make(chan struct{})}
	h.config = Config{
		Store: h.Store.Store, Online: func() bool { return true }, SessionsFile: filepath.Join(tb.TempDir(), "sessions.json"),
		Stopping: h.stop, Logger: slog.New(slog.NewTextHandler(&h.logged, nil)),
	}
	h.restart()
	h.cookie = h.redeem(h.dashboard.Login(alice).Link)
	return h
}

func (h *hub) restart() {
	h.dashboard = New(h.config)
	h.handler = h.dashboard.Before(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) }))
}

// send takes headers as pairs of name and value.
func (h *hub) send(method, path, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(h.tb.Context(), method, path, strings.NewReader(body))
	for i := 0; i+1 < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	if h.cookie != nil {
		request.AddCookie(h.cookie)
	}
	response := httptest.NewRecorder()
	h.handler.ServeHTTP(response, request)
	return response
}

// redeem returns nil if the link is refused.
func (h *hub) redeem(link string) *http.Cookie {
	path, token, _ := strings.Cut(link, "#")
	cookie, _ := http.ParseSetCookie(h.send(http.MethodPost, path, "token="+token, "Content-Type", "application/x-www-form-urlencoded").Header().Get("Set-Cookie"))
	return cookie
}

func (h *hub) html(path string) string {
	h.tb.Helper()
	response := h.send(http.MethodGet, path, "")
	require.Equal(h.tb, http.StatusOK, response.Code, "%s: %s%s", path, response.Body, &h.logged)
	return response.Body.String()
}

var markup = regexp.MustCompile(`(?:<[^>]*>|\s)+`)

// text returns the words of a page, with one space between them.
func (h *hub) text(path string) string {
	h.tb.Helper()
	return html.UnescapeString(markup.ReplaceAllString(h.html(path), " "))
}

// link returns where the element with an ID leads, or nothing.
func (h *hub) link(path, id string) string {
	h.tb.Helper()
	if match := regexp.MustCompile(`id="` + id + `"[^>]* href="([^"]*)"`).FindStringSubmatch(h.html(path)); match != nil {
		return html.UnescapeString(match[1])
	}
	return ""
}

func (h *hub) addCluster(name string, labels map[string]string) {
	h.tb.Helper()
	_, err := h.CreateCluster(h.tb.Context(), storetest.Admin, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	require.NoError(h.tb, err)
}

func (h *hub) put(scope store.Scope, manifests ...string) {
	h.tb.Helper()
	h.putWork(fixture.ManifestWork(scope.Cluster, scope.Bundle, fixture.Work("", manifests...)))
}

func (h *hub) putWork(work *workv1.ManifestWork) {
	h.tb.Helper()
	write := h.UpdateBundle
	if _, err := h.GetBundle(h.tb.Context(), work.Namespace, work.Name); err != nil {
		write = h.CreateBundle
	}
	_, err := write(h.tb.Context(), storetest.Admin, work)
	require.NoError(h.tb, err)
}

func (h *hub) asAgent(scope store.Scope, change func(*store.Tx, *store.Bundle) error) {
	h.tb.Helper()
	require.NoError(h.tb, h.Transact(h.tb.Context(), store.Request{Actor: "agent"}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(scope.Cluster, bundle.ResourceID(fixture.Source, scope.Cluster, scope.Bundle))
		return errors.Join(err, change(tx, b))
	}))
}

func (h *hub) setPresence(cluster string, p store.Presence) {
	h.tb.Helper()
	h.asAgent(store.Scope{Cluster: cluster}, func(tx *store.Tx, _ *store.Bundle) error { return tx.RecordPresence(cluster, p) })
}

func (h *hub) setLink(cluster string, link store.Link) {
	h.tb.Helper()
	h.setPresence(cluster, store.Presence{Link: link, Cause: store.CauseSilent, LastSeen: fixture.Time})
}

// conditions takes each as "TYPE STATUS REASON MESSAGE".
func conditions(texts ...string) (all []metav1.Condition) {
	for _, text := range texts {
		parts := strings.SplitN(text, " ", 4)
		all = append(all, metav1.Condition{Type: parts[0], Status: metav1.ConditionStatus(parts[1]), Reason: parts[2], Message: parts[3], LastTransitionTime: metav1.Now()})
	}
	return all
}

const (
	applied = "Applied True Complete It is applied"
	healthy = "Healthy True Current It is healthy"
)

// entry returns the status of an object in the namespace "shop".
func entry(kind, name string, texts ...string) workv1.ManifestCondition {
	m := workv1.ManifestCondition{ResourceMeta: workv1.ManifestResourceMeta{Kind: kind, Namespace: "shop", Name: name}, Conditions: conditions(texts...)}
	if kind == "Deployment" {
		m.ResourceMeta.Group = "apps"
	}
	return m
}

func withFeedback(m workv1.ManifestCondition, name string, value workv1.FieldValue) workv1.ManifestCondition {
	m.StatusFeedbacks.Values = append(m.StatusFeedbacks.Values, workv1.FeedbackValue{Name: name, Value: value})
	return m
}

// report records a status of a bundle's newest version.
func (h *hub) report(scope store.Scope, ofBundle []metav1.Condition, entries ...workv1.ManifestCondition) {
	h.tb.Helper()
	h.asAgent(scope, func(tx *store.Tx, b *store.Bundle) (err error) {
		observe := func(all []metav1.Condition) {
			for i := range all {
				all[i].ObservedGeneration = int64(b.Current.Version)
			}
		}
		observe(ofBundle)
		for i := range entries {
			entries[i].ResourceMeta.Ordinal = int32(i)
			observe(entries[i].Conditions)
		}
		if !b.Received {
			err = tx.RecordReceived(b, b.Current.Version)
		}
		status := workv1.ManifestWorkStatus{Conditions: ofBundle, ResourceStatus: workv1.ManifestResourceStatus{Manifests: entries}}
		return errors.Join(err, tx.RecordStatus(b, store.Report{Version: b.Current.Version, Sequence: b.Report.Sequence + 1, Hash: "hash", Status: status}))
	})
}

func (h *hub) head() int64 {
	head, err := h.Head(h.tb.Context())
	require.NoError(h.tb, err)
	return head
}

func (h *hub) forget(cluster string) {
	h.tb.Helper()
	_, err := h.DeleteCluster(h.tb.Context(), storetest.Admin, cluster, v1alpha1.Forget, store.Preconditions{})
	require.NoError(h.tb, err)
}
