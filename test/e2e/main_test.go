package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/spokewire/spokewire/test/testenv"
)

const module = "github.com/spokewire/spokewire"

var (
	// buildFlags give the binaries the race detector if the tests have it.
	buildFlags []string
	binDir     string
	cluster    *testenv.ControlPlane
)

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	var err error
	if binDir, err = os.MkdirTemp("", "spokewire-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(binDir)
	args := slices.Concat([]string{"build", "-o", binDir, "-ldflags", "-w"}, buildFlags, []string{module + "/cmd/...", module + "/test/demo"})
	if output, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "go build: %v\n%s", err, output)
		return 1
	}
	return testenv.Main(m, testenv.Options{Controllers: true}, &cluster)
}
