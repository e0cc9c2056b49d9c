package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/spokewire/spokewire/test/testenv"
)

const module = "github.com/spokewire/spokewire"

var (
	// buildFlags give the binaries the race detector if the tests have it.
	buildFlags []string
	// quickBinDir has binaries that never have it.
	binDir, quickBinDir string
	cluster             *testenv.ControlPlane
)

func TestMain(m *testing.M) { os.Exit(run(m)) }

func run(m *testing.M) int {
	var err error
	if binDir, err = os.MkdirTemp("", "spokewire-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(binDir)
	quickBinDir = binDir
	err = build(binDir, buildFlags, "/cmd/...", "/test/demo")
	if err == nil && len(buildFlags) > 0 {
		quickBinDir = filepath.Join(binDir, "quick") + "/"
		// Without the flags that "make test" gives SQLite, the build cache has these packages.
		err = build(quickBinDir, []string{"-gcflags=modernc.org/...="}, "/cmd/...")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return testenv.Main(m, testenv.Options{Controllers: true}, &cluster)
}

func build(dir string, flags []string, packages ...string) error {
	args := slices.Concat([]string{"build", "-o", dir, "-ldflags", "-w"}, flags)
	for _, p := range packages {
		args = append(args, module+p)
	}
	if output, err := exec.CommandContext(context.Background(), "go", args...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, output)
	}
	return nil
}
