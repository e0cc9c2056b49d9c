package apply_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestOthersItemsSurviveAndAreNoDrift(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const pod = `containers: [{name: web, image: %s, env: [%s], resources: {limits: {cpu: 0.5}}}]`
		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "one", "{name: DROPPED}"), ""))
		b.Edit(testenv.Deployments, "web", `[{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: THEIRS}},
			{op: add, path: /spec/template/spec/containers/-, value: {name: sidecar, image: a}}, {op: add, path: /spec/replicas, value: 4}]`)
		b.mustRest()

		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "two", ""), ""))
		assert.Equal(t, "two", b.Field(testenv.Deployments, "web", container+"image"))
		assert.Equal(t, []any{map[string]any{"name": "THEIRS"}}, b.Field(testenv.Deployments, "web", container+"env"))
		assert.Len(t, b.Field(testenv.Deployments, "web", "spec.template.spec.containers"), 2)
		assert.EqualValues(t, 4, b.Field(testenv.Deployments, "web", "spec.replicas"))
	})
}

func TestEachSortOfEditIsRepaired(t *testing.T) {
	withOverridingStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, fixture.Pods(b.Name, `hostIPC: false, containers: [{name: web, image: web, args: [a], env: [{name: A}, {name: B}], resources: {limits: {cpu: 0.5}}}]`, ""))
		want := b.Field(testenv.Deployments, "web", "spec")
		const at = "/spec/template/spec/containers/0"
		for edit, field := range map[string]string{
			`{op: replace, path: ` + at + `/image, value: other}`:               `[name="web"].image`,
			`{op: replace, path: ` + at + `/resources/limits/cpu, value: 600m}`: ".limits.cpu",
			`{op: remove, path: ` + at + `/resources}`:                          ".limits.cpu",
			`{op: add, path: ` + at + `/args/-, value: b}`:                      ".args",
			`{op: remove, path: ` + at + `/env/0}`:                              `.env[name="A"]`,
			`{op: move, from: ` + at + `/env/0, path: ` + at + `/env/1}`:        ".env",
			`{op: add, path: /spec/template/spec/hostIPC, value: true}`:         ".hostIPC",
		} {
			b.Edit(testenv.Deployments, "web", "["+edit+"]")
			drift := b.mustRepair()
			require.Len(t, drift.Fields, 1, edit)
			assert.True(t, strings.HasSuffix(drift.Fields[0], field), drift.Fields[0])
			require.Equal(t, want, b.Field(testenv.Deployments, "web", "spec"), edit)
		}
		b.Delete(testenv.Deployments, "web")
		assert.True(t, b.mustRepair().Deleted)
	})
}

func TestAKeyAddedToASelectorIsDriftWhereTheMapIsOwnedWhole(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply(fixture.ServerSide("force: true"), b.Manifest("v1 Service", "web", `spec: {selector: {app: web}, ports: [{port: 80}]}`))
	b.Patch(testenv.Services, "web", `spec: {selector: {more: a}}`)
	assert.Equal(t, &apply.Drift{Fields: []string{".spec.selector"}, Managers: []string{"admin"}}, b.mustRepair())
	assert.Len(t, b.Field(testenv.Services, "web", "spec.selector"), 1)

	b.mustApply(fixture.ServerSide("force: true"), b.Manifest("networking.k8s.io/v1 NetworkPolicy", "a", `spec: {podSelector: {}}`))
	b.Patch(schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"}, "a", `spec: {podSelector: {matchLabels: {a: a}}}`)
	assert.Equal(t, []string{".spec.podSelector"}, b.mustRepair().Fields)
}

func TestAnEditThatExcludesOurValueIsRepaired(t *testing.T) {
	withOverridingStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.mustApply(options, fixture.Pods(b.Name, `volumes: [{name: a, emptyDir: {}}], containers: [{name: web, image: a, env: [{name: A, value: a}], livenessProbe: {httpGet: {port: 80}}}]`, ""))
		b.Edit(testenv.Deployments, "web", `[{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: THEIRS}}]`)
		want := b.Field(testenv.Deployments, "web", "spec")
		b.Edit(testenv.Deployments, "web", `[{op: replace, path: /spec/template/spec/volumes/0, value: {name: a, hostPath: {path: /a}}},
			{op: replace, path: /spec/template/spec/containers/0/env/0, value: {name: A, valueFrom: {secretKeyRef: {name: a, key: a}}}},
			{op: replace, path: /spec/template/spec/containers/0/livenessProbe, value: {exec: {command: [a]}}}]`)
		b.mustRepair()
		assert.Equal(t, want, b.Field(testenv.Deployments, "web", "spec"))

		b.mustApply(options, b.Manifest("v1 Service", "web", `spec: {ports: [{name: web, port: 80}]}`))
		b.Edit(testenv.Services, "web", `[{op: replace, path: /spec/ports/0/port, value: 81}]`)
		b.mustRepair()
		assert.Len(t, b.Field(testenv.Services, "web", "spec.ports"), 1)
	})
}

func TestNothingIsMergedWhileTheSchemaCannotBeRead(t *testing.T) {
	b := newSpoke(t).bundle("shop").intercepted(func(config *rest.Config) {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if strings.HasPrefix(r.URL.Path, "/openapi") {
					return &http.Response{StatusCode: http.StatusServiceUnavailable, Body: http.NoBody, Request: r}, nil
				}
				return next.RoundTrip(r)
			})
		})
	})
	b.mustApply("", b.web("one", 1))
	b.mustRest()
	b.Edit(testenv.Deployments, "web", `[{op: add, path: /spec/template/spec/containers/-, value: {name: sidecar, image: a}}]`)
	assert.True(t, apply.Retryable(b.again().Outcomes[0].Err))
	assert.Len(t, b.Field(testenv.Deployments, "web", "spec.template.spec.containers"), 2)
}

func TestWhatControllersFillInIsNotFoughtOver(t *testing.T) {
	withOverridingStrategies(t, func(t *testing.T, b *testBundle, options string) {
		manifests := func(label string) []string {
			name := b.Name + ", labels: {version: " + label + "}"
			return []string{
				b.Manifest(rbac+"ClusterRole", name, `aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: a}}]}, rules: []`),
				b.Manifest("admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration", name,
					`webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: "", service: {namespace: a, name: a}}}]`),
				b.Manifest("storage.k8s.io/v1 StorageClass", name+`, annotations: {storageclass.kubernetes.io/is-default-class: "false"}`, "provisioner: a"),
				strings.Replace(fixture.Pods(b.Name, "containers: [{name: a, image: "+label+"}]", "replicas: 2"), "name: web", `name: web, annotations: {deployment.kubernetes.io/revision: "7"}`, 1),
			}
		}
		b.mustApply(options, manifests("one")...)
		b.Patch(testenv.ClusterRoles, b.Name, `rules: [{verbs: [get], nonResourceURLs: [/a]}]`)
		b.Edit(testenv.Webhooks, b.Name, `[{op: add, path: /webhooks/0/clientConfig/caBundle, value: Y2E=}]`)
		b.Patch(testenv.StorageClasses, b.Name, `metadata: {annotations: {storageclass.kubernetes.io/is-default-class: "no"}}`)
		b.Patch(testenv.Deployments, "web", `metadata: {annotations: {deployment.kubernetes.io/revision: "1"}}`)
		b.PatchAs("kube-controller-manager", testenv.Deployments, "web", `spec: {replicas: 5}`, "scale")
		b.mustRest()

		b.mustApply(options, manifests("two")...)
		assert.Len(t, b.Field(testenv.ClusterRoles, b.Name, "rules"), 1)
		assert.Equal(t, "Y2E=", b.Field(testenv.Webhooks, b.Name, "webhooks.0.clientConfig.caBundle"))
		assert.Equal(t, "no", b.Get(testenv.StorageClasses, b.Name).GetAnnotations()["storageclass.kubernetes.io/is-default-class"])
		assert.EqualValues(t, 5, b.Field(testenv.Deployments, "web", "spec.replicas"))
		assert.Equal(t, "two", b.Field(testenv.Deployments, "web", container+"image"))

		// A person who scales is no autoscaler.
		b.Patch(testenv.Deployments, "web", `spec: {replicas: 9}`, "scale")
		b.again()
		assert.EqualValues(t, 2, b.Field(testenv.Deployments, "web", "spec.replicas"))
	})
}

func TestAnObjectThatKubernetesMadeCanStillBeChanged(t *testing.T) {
	withOverridingStrategies(t, func(t *testing.T, b *testBundle, options string) {
		b.ApplyAs("kube-controller-manager", testenv.ConfigMaps, b.ConfigMap("a", "theirs"))
		b.mustApply(options, b.ConfigMap("a", "ours"))
		assert.Equal(t, map[string]string{"a": "ours"}, b.Values())
	})
}

func TestAJobThatExpiredIsNotRunAgain(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		job := func(image string) string {
			return b.Manifest("batch/v1 Job", "a", `spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: `+image+`}]}}}`)
		}
		b.mustApply(options, job("one"))
		b.Delete(testenv.Jobs, "a")
		b.Patch(testenv.Jobs, "a", `metadata: {finalizers: null}`) // There is no garbage collector to do it.
		b.mustRest()
		assert.Equal(t, []apply.Action{apply.Created}, b.mustApply(options, job("two")))
	})
}
