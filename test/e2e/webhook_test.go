package e2e

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// hung returns a manifest of a Secret or a CronJob whose create hangs.
func (s *site) hung(kind, name, body string) string {
	return s.Manifest(kind, name+", labels: {hang: "+s.Name+"}", body)
}

// hangCreates installs a webhook that never answers. It counts the requests that it holds.
func (s *site) hangCreates() (hanging *atomic.Int32, remove func()) {
	s.t.Helper()
	hanging = new(atomic.Int32)
	removed := make(chan struct{})
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		hanging.Add(1)
		defer hanging.Add(-1)
		select {
		case <-r.Context().Done():
		case <-removed:
		}
	}))
	ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	s.Create(testenv.Webhooks, fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %[1]s},
		webhooks: [{name: hang.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 30, clientConfig: {url: %[2]q, caBundle: %[3]s},
		objectSelector: {matchLabels: {hang: %[1]s}}, rules: [{apiGroups: ["", batch], apiVersions: [v1], resources: [secrets, cronjobs], operations: [CREATE]}]}]}`, s.Name, webhook.URL, ca))
	remove = sync.OnceFunc(func() {
		s.Delete(testenv.Webhooks, s.Name)
		close(removed)
		webhook.Close()
	})
	s.t.Cleanup(remove)
	testenv.Eventually(s.t, func(c *assert.CollectT) { // The server takes a moment to notice the webhook.
		go s.Client(testenv.Secrets).Create(s.t.Context(), fixture.Object(s.hung("v1 Secret", "probe", "")), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}) //nolint:errcheck // It hangs.
		assert.Positive(c, hanging.Load())
	})
	return hanging, remove
}
