package testenv

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAssetsComeFirstAndAreNotMadeUpFor(t *testing.T) {
	assets := t.TempDir()
	t.Setenv(assetsVariable, assets)
	require.NoError(t, os.WriteFile(filepath.Join(assets, etcd), nil, 0o700))
	path, err := Find(etcd)
	require.NoError(t, err)
	assert.Equal(t, filepath.Join(assets, etcd), path)

	_, err = Find(apiServer)
	assert.ErrorContains(t, err, "which has no kube-apiserver")
}

func TestAMissingProgramSaysHowToGetIt(t *testing.T) {
	t.Setenv(assetsVariable, "")
	t.Setenv("PATH", "")
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("go.mod", nil, 0o600))
	_, err := StartControlPlane(t.Context(), Options{})
	assert.ErrorContains(t, err, `etcd is missing: run "make tools"`)
}
