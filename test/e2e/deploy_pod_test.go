package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const deployDir = "../../deploy/"

// installer is a cluster's admin at kubectl, for whom a warning, such as Pod Security's, is an error.
type installer struct {
	t     testing.TB
	plane *testenv.ControlPlane
	home  string
}

func newInstaller(t testing.TB, plane *testenv.ControlPlane) installer {
	return installer{t, plane, t.TempDir()}
}

// pipe takes standard input, words that are apart by spaces, and arguments that may hold some.
func (i installer) pipe(input, words string, args ...string) string {
	i.t.Helper()
	path, err := testenv.Find(testenv.Kubectl)
	require.NoError(i.t, err)
	var stderr strings.Builder
	cmd := exec.CommandContext(i.t.Context(), path, slices.Concat([]string{"--warnings-as-errors"}, strings.Fields(words), args)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = []string{"HOME=" + i.home, "KUBECONFIG=" + i.plane.Admin.Kubeconfig}, strings.NewReader(input), &stderr
	output, err := cmd.Output()
	require.NoError(i.t, err, "kubectl %s: %s", words, &stderr)
	return string(output)
}

func (i installer) run(words string, args ...string) string {
	i.t.Helper()
	return i.pipe("", words, args...)
}

// contentOf returns a Secret's or a ConfigMap's data, or nil if it is optional and missing.
func (i installer) contentOf(namespace, kind, name string, optional *bool) map[string]string {
	i.t.Helper()
	text := i.run("get -o json -n", namespace, kind, name, fmt.Sprint("--ignore-not-found=", ptr.Deref(optional, false)))
	content := map[string]string{}
	if kind == "configmap" {
		return fixture.Parse[corev1.ConfigMap](text).Data
	}
	for key, value := range fixture.Parse[corev1.Secret](text).Data {
		content[key] = string(value)
	}
	return content
}

// podPlan is what a kubelet would fetch to run a workload's one container.
type podPlan struct {
	corev1.PodTemplateSpec
	container corev1.Container
	variables map[string]string
	// mounts has the files at each path. They are nil for a volume that can be written.
	mounts map[string]map[string]string
}

func (i installer) plan(namespace, workload string) podPlan {
	i.t.Helper()
	var spec struct {
		Template             corev1.PodTemplateSpec
		VolumeClaimTemplates []corev1.PersistentVolumeClaim
	}
	require.NoError(i.t, json.Unmarshal([]byte(i.run("get -o jsonpath={.spec} -n", namespace, workload)), &spec))
	require.Len(i.t, spec.Template.Spec.Containers, 1)
	p := podPlan{spec.Template, spec.Template.Spec.Containers[0], map[string]string{}, map[string]map[string]string{}}
	assert.Equal(i.t, new(true), p.container.SecurityContext.ReadOnlyRootFilesystem)
	require.NotNil(i.t, p.Spec.SecurityContext.FSGroup, "without it, the volumes are root's")

	for _, from := range p.container.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			maps.Copy(p.variables, i.contentOf(namespace, "secret", ref.Name, ref.Optional))
		} else {
			maps.Copy(p.variables, i.contentOf(namespace, "configmap", from.ConfigMapRef.Name, from.ConfigMapRef.Optional))
		}
	}
	for _, variable := range p.container.Env {
		p.variables[variable.Name] = variable.Value
	}

	volumes := map[string]map[string]string{}
	for _, claim := range spec.VolumeClaimTemplates {
		volumes[claim.Name] = nil
	}
	for _, volume := range p.Spec.Volumes {
		volumes[volume.Name] = nil
		if secret := volume.Secret; secret != nil {
			assert.EqualValues(i.t, 0o440, *secret.DefaultMode, "only the group must read %s", volume.Name)
			volumes[volume.Name] = i.contentOf(namespace, "secret", secret.SecretName, secret.Optional)
		} else if claim := volume.PersistentVolumeClaim; claim != nil {
			i.run("get persistentvolumeclaim -n", namespace, claim.ClaimName)
		}
	}
	for _, mount := range p.container.VolumeMounts {
		require.Contains(i.t, volumes, mount.Name)
		p.mounts[mount.MountPath] = volumes[mount.Name]
	}
	return p
}

// pod stands in for a container: a process whose paths lie under root, and whose ports are on loopback.
type pod struct {
	*testenv.Process
	podPlan
	t    testing.TB
	root string
	env  []string
	// ports has an address for the name of each.
	ports map[string]string
}

// newPod returns one that is not started yet. It is ready when its readiness probe says so.
func (s *site) newPod(plan podPlan, moreEnv ...string) *pod {
	s.t.Helper()
	p := &pod{podPlan: plan, t: s.t, root: s.t.TempDir(), env: moreEnv, ports: map[string]string{}}
	for _, port := range p.container.Ports {
		p.ports[port.Name] = testenv.FreeAddress()
	}
	for path, files := range p.mounts {
		require.NoError(s.t, os.MkdirAll(p.root+path, 0o700))
		for name, content := range files {
			require.NoError(s.t, os.WriteFile(filepath.Join(p.root+path, name), []byte(content), 0o400))
		}
		if files != nil { // No mode would stop root from writing there.
			s.t.Cleanup(func() {
				assert.ElementsMatch(s.t, slices.Collect(maps.Keys(files)), testenv.NamesIn(s.t, p.root+path), "%s is read-only", path)
			})
		}
	}
	for name, value := range p.variables {
		p.env = append(p.env, name+"="+p.outside(value))
	}
	require.Len(s.t, p.container.Command, 1)
	program, inImage := strings.CutPrefix(p.container.Command[0], "/usr/local/bin/")
	require.True(s.t, inImage)
	p.Process = testenv.NewShipped(p.root, filepath.Join(quickBinDir, program), p.outsideArgs(p.container.Args), p.env, func(ctx context.Context) error {
		for _, probe := range []*corev1.Probe{p.container.StartupProbe, p.container.LivenessProbe, p.container.ReadinessProbe} {
			if _, err := p.get(ctx, probe.HTTPGet, probe.HTTPGet.Path); err != nil {
				return err
			}
		}
		return nil
	})
	return p
}

// outside moves a path or a listening address out of the container. It must be a volume's or a declared port.
func (p *pod) outside(value string) string {
	p.t.Helper()
	for _, port := range p.container.Ports {
		if value == fmt.Sprint(":", port.ContainerPort) {
			return p.ports[port.Name]
		}
	}
	for path := range p.mounts {
		if strings.HasPrefix(value+"/", path+"/") {
			return p.root + value
		}
	}
	require.NotRegexp(p.t, `^[/:]`, value, "the container has no such volume or port")
	return value
}

func (p *pod) outsideArgs(args []string) []string {
	p.t.Helper()
	args = slices.Clone(args)
	for i, arg := range args {
		if flag, value, hasValue := strings.Cut(arg, "="); hasValue {
			args[i] = flag + "=" + p.outside(value)
		}
	}
	return args
}

// exec is "kubectl exec". Its error includes standard error.
func (p *pod) exec(input, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(p.t.Context(), filepath.Join(quickBinDir, program), p.outsideArgs(args)...)
	cmd.Env, cmd.Stdin, cmd.Stderr = p.env, strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(output), err
}

// Get returns the body of a path at the probes' port.
func (p *pod) Get(ctx context.Context, path string) (string, error) {
	return p.get(ctx, p.container.ReadinessProbe.HTTPGet, path)
}

func (p *pod) get(ctx context.Context, at *corev1.HTTPGetAction, path string) (string, error) {
	insecure := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // As a kubelet's probes are.
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: insecure, DisableKeepAlives: true}}
	return testenv.Get(ctx, client, strings.ToLower(string(at.Scheme))+"://"+p.ports[at.Port.StrVal]+path)
}

func readText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}
