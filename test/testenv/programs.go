// Package testenv runs real servers on loopback, for tests and the demo: etcd,
// kube-apiserver, kube-controller-manager, Mosquitto, PostgreSQL, and the hub and the agent.
//
// It installs nothing. A program that is missing is an error that says how to get it.
package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The programs that Find knows how to get.
const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Kubectl           = "kubectl"
	mosquitto         = "mosquitto"
	postgres          = "postgres"
)

const assetsVariable = "KUBEBUILDER_ASSETS"

var otherWays = map[string]string{
	etcd:              "set " + assetsVariable + " to a folder that has it",
	apiServer:         "set " + assetsVariable + " to a folder that has it",
	Kubectl:           "put it on the PATH",
	ControllerManager: "take it from Kubernetes' server binaries and put it on the PATH (setup-envtest has none)",
	mosquitto:         `install your system's package, as with "apt install mosquitto"`,
	postgres:          `install your system's package, as with "apt install postgresql"`,
}

// Find looks for a program in $KUBEBUILDER_ASSETS, among what "make tools" installed,
// and on the PATH. If the variable is set, etcd and kube-apiserver must be there.
func Find(name string) (string, error) {
	if assets := os.Getenv(assetsVariable); assets != "" {
		path, err := exec.LookPath(filepath.Join(assets, name))
		if err == nil {
			return filepath.Abs(path)
		}
		if name == etcd || name == apiServer {
			return "", fmt.Errorf(`%s is %s, which has no %s; correct it, or unset it and run "make tools"`, assetsVariable, assets, name)
		}
	}
	root, err := Root()
	if err != nil {
		return "", err
	}
	var candidates []string
	for _, tool := range []string{"kubernetes/bin", "mosquitto/sbin", "postgresql/bin"} {
		candidates = append(candidates, filepath.Join(root, ".tools", tool, name))
	}
	debian, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name) // The pattern is valid.
	slices.Reverse(debian)
	for _, candidate := range slices.Concat(candidates, []string{name, "/usr/sbin/" + name}, debian) {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf(`%s is missing: run "make tools" with micromamba, mamba or conda installed, or %s`, name, otherWays[name])
}

// Root returns the top of the repository that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	for ; err == nil && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.Join(errors.New("run this from within the Spokewire repository"), err)
}
