package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// OCM's CRDs, as files of its API module.
const (
	stockWorkCRD   = "work/v1/0000_00_work.open-cluster-management.io_manifestworks.crd.yaml"
	stockRecordCRD = "work/v1/0000_01_work.open-cluster-management.io_appliedmanifestworks.crd.yaml"
)

func stockCRD(tb testing.TB, file string) string {
	tb.Helper()
	dir, err := exec.CommandContext(tb.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "open-cluster-management.io/api").Output()
	require.NoError(tb, err)
	crd, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), file))
	require.NoError(tb, err)
	return string(crd)
}

// startStockAgent runs OCM's work agent with an mqtt.yaml of "hub cluster add".
func (s *site) startStockAgent(binary, cluster, config string) *testenv.Process {
	s.t.Helper()
	// OCM takes the paths in that file from its working directory.
	text, err := os.ReadFile(config)
	require.NoError(s.t, err)
	require.NoError(s.t, os.WriteFile(config, []byte(strings.ReplaceAll(string(text), "File: ", "File: "+filepath.Dir(config)+"/")), 0o600))

	stock := testenv.NewStockAgent(binary, s.dir, cluster, s.User.Kubeconfig, config)
	s.t.Cleanup(func() {
		if stock.Kill(); s.t.Failed() {
			log := stock.Log()
			s.t.Log(log[max(0, len(log)-64<<10):])
		}
	})
	s.start(stock)
	return stock
}
