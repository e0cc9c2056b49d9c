package api_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/hub/api"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const backupPath = "/apis/spokewire.io/v1alpha1/backup"

// startWithBackup serves a backup that writes some text and then ends with an error, or nil.
func startWithBackup(t *testing.T, text string, failure error) hub {
	t.Helper()
	h := hub{t: t, authority: testenv.Authority(t)}
	server := httptest.NewUnstartedServer(api.NewHandler(api.Config{Logger: testenv.Logger(t), Backup: func(_ context.Context, w io.Writer) error {
		_, err := io.Copy(w, strings.NewReader(text))
		return errors.Join(err, failure)
	}}))
	var err error
	server.TLS, err = h.authority.ServerTLS([]string{"127.0.0.1"}, tls.VerifyClientCertIfGiven)
	require.NoError(t, err)
	server.StartTLS()
	t.Cleanup(server.Close)
	h.url = server.URL
	return h
}

func TestOnlyAnAdminGetsABackup(t *testing.T) {
	h := startWithBackup(t, `{"message":"the archive"}`, nil)
	for role, want := range map[pki.Role]int{"": http.StatusUnauthorized, pki.Cluster: http.StatusForbidden, pki.Admin: http.StatusOK} {
		code, message, _ := h.send(role, http.MethodGet, backupPath, "")
		assert.Equal(t, want, code)
		assert.Equal(t, role == pki.Admin, message == "the archive")
	}
}

func TestABackupThatFailsNeverLooksWhole(t *testing.T) {
	code, message, _ := startWithBackup(t, "", errors.New("no room")).send(pki.Admin, http.MethodGet, backupPath, "")
	assert.Equal(t, http.StatusInternalServerError, code)
	assert.Contains(t, message, "no room")

	h := startWithBackup(t, strings.Repeat("half", 1<<16), errors.New("no room"))
	client, err := rest.HTTPClientFor(h.config(pki.Admin))
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, h.url+backupPath, nil)
	require.NoError(t, err)
	response, err := client.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.ReadAll(response.Body)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestAWatchCannotResumeInTheGapOfARestore(t *testing.T) {
	const restart = 1 << 50
	h := start(t)
	backedUp := int64(len(h.Events()))
	require.NoError(t, h.Log.SkipTo(t.Context(), restart))
	require.NoError(t, h.RecordRestore(t.Context(), backedUp, time.Now()))
	h.Put("shop", "", "1")

	for from, resumes := range map[int64]bool{1: true, backedUp: true, backedUp + 1: false, restart - 1: false, restart: true, restart + 2: false} {
		w, err := h.client(works, fixture.Cluster).Watch(t.Context(), metav1.ListOptions{ResourceVersion: strconv.FormatInt(from, 10)})
		if !resumes {
			assert.True(t, apierrors.IsResourceExpired(err), "from %d: %v", from, err)
			continue
		}
		require.NoError(t, err, "from %d", from)
		added := testenv.Receive(t, w.ResultChan()).Object.(metav1.Object)
		assert.Equal(t, strconv.Itoa(restart+1), added.GetResourceVersion())
		w.Stop()
	}
}

func TestAFullDiskIsNamedAndAcknowledgesNothing(t *testing.T) {
	if !testenv.InOwnProcess(t) {
		return
	}
	h := start(t)
	large := work("shop", "", fixture.ConfigMap("shop", "a", strings.Repeat("x", 900<<10)))
	lift := testenv.LimitFileSize(t, 512<<10)
	code, message, _ := h.send(pki.Admin, http.MethodPost, edge1Works, large)
	assert.Equal(t, http.StatusInternalServerError, code)
	assert.Contains(t, message, "the hub's disk is full")
	code, _, _ = h.send(pki.Admin, http.MethodGet, edge1Works+"/shop", "")
	assert.Equal(t, http.StatusNotFound, code)

	lift()
	code, message, _ = h.send(pki.Admin, http.MethodPost, edge1Works, large)
	assert.Equal(t, http.StatusCreated, code, message)
}
