package cli

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/archive"
)

func TestOnlyAWholeBackupReplacesAFile(t *testing.T) {
	var whole bytes.Buffer
	require.NoError(t, archive.Write(&whole, archive.Info{}, archive.Files{Key: strings.NewReader("a"), Authority: strings.NewReader("b"), Log: strings.NewReader("c")}))
	save := func(body []byte, path string) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }))
		defer server.Close()
		restClient, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(&rest.Config{Host: server.URL}))
		require.NoError(t, err)
		_, err = (&client{rest: restClient, progress: io.Discard}).backupToFile(t.Context(), path)
		return err
	}
	dir := t.TempDir()
	path, link := filepath.Join(dir, "hub.tar.gz"), filepath.Join(dir, "link")
	require.NoError(t, os.WriteFile(path, []byte("yesterday's"), 0o644))
	require.NoError(t, os.Symlink(path, link))
	requireContent := func(want string) {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, want, string(content))
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 2)
	}

	require.ErrorContains(t, save(whole.Bytes()[:whole.Len()-1], path), "not complete: it is truncated")
	require.ErrorContains(t, save(whole.Bytes(), link), "not a regular file")
	requireContent("yesterday's")

	require.NoError(t, save(whole.Bytes(), path))
	requireContent(whole.String())
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
}
