package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const (
	rbac      = "rbac.authorization.k8s.io/v1 "
	container = "spec.template.spec.containers.0."
)

// rewritten returns manifests that the server stores otherwise than they are written.
func (s spoke) rewritten() []string {
	const pod = `containers: [{name: a, image: a, ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}],
		env: [{name: A, value: ""}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], args: [], resources: {limits: {cpu: 0.5, memory: 1024Mi}}}]`
	const template = `selector: {matchLabels: {a: a}}, template: {metadata: {labels: {a: a}, annotations: null, creationTimestamp: null},
		spec: {hostNetwork: false, volumes: null, tolerations: [], nodeSelector: {}, securityContext: {}, ` + pod + `}}`
	const claim = `accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}`
	return []string{
		s.Manifest("apps/v1 Deployment", "a", `spec: {replicas: null, paused: false, strategy: {}, `+template+`}, status: {}`),
		s.Manifest("apps/v1 StatefulSet", "a", `spec: {`+template+`, volumeClaimTemplates: [{metadata: {name: a}, spec: {`+claim+`}}]}, status: {replicas: 3}`),
		s.Manifest("batch/v1 Job", "a", `spec: {template: {spec: {restartPolicy: Never, `+pod+`}}}`),
		s.Manifest("v1 Pod", "a", `spec: {nodeName: "", tolerations: [{key: a, operator: Exists}], `+pod+`}`),
		s.Manifest("v1 PersistentVolumeClaim", "a", `spec: {volumeName: "", `+claim+`}`),
		s.Manifest("v1 Service", "a", `spec: {type: NodePort, clusterIP: "", ports: [{name: a, port: 53, nodePort: 0}, {name: b, port: 53, protocol: UDP, targetPort: 0}]}`),
		s.Manifest("v1 ResourceQuota", "a", `spec: {hard: {count/widgets.example.com: 4000m}}`),
		s.Manifest("v1 ConfigMap", "a", `data: {}, binaryData: null`),
		s.Manifest("v1 Secret", "a", `type: "", data: {a: "YW\nJj"}, stringData: {b: ""}`),
		s.Manifest("v1 ServiceAccount", "a", `secrets: []`),
		s.Manifest("v1 Namespace", s.Name+"-more", `spec: {finalizers: []}`),
		s.Manifest("networking.k8s.io/v1 NetworkPolicy", "a", `spec: {podSelector: {}, ingress: [{ports: [{port: 80}], from: []}]}`),
		s.Manifest(rbac+"RoleBinding", "'system:a b'", `roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: a}]`),
		s.Manifest(rbac+"Role", "'ü:#?'", `rules: []`),
	}
}

func TestWhatTheServerRewritesIsNoDrift(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Update", "ServerSideApply", "CreateOnly"} {
		t.Run(name, func(t *testing.T) {
			b := newSpoke(t).bundle("shop")
			manifests := b.rewritten()
			b.mustApply(fixture.Strategy("type: "+name), manifests...)
			const recordWrites = 2
			writes := strings.Join(b.Writes(), "\n")
			assert.Equal(t, len(manifests), len(b.Writes())-recordWrites-strings.Count(writes, "customresourcedefinitions"), writes)
			b.mustRest()

			// With one field changed, the others must still pass as they are.
			for i, manifest := range manifests {
				manifests[i] = strings.Replace(manifest, "metadata: {", "metadata: {labels: {new: a}, ", 1)
			}
			b.mustApply(fixture.Strategy("type: "+name), manifests...)
			b.mustRest()
			assert.EqualValues(t, 1, b.Get(testenv.Deployments, "a").GetGeneration())

			b.bundle("reader").mustApply(fixture.Strategy("type: ReadOnly"), manifests...)
			b.delete()
			assert.Nil(t, b.Get(testenv.Roles, "ü:#?"))
		})
	}
}

func TestReadOnlyWritesNoObjectAndListsOnlyWhatExists(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.ConfigMap("a", "1"))
	b.mustApply(fixture.ReadOnly, b.ConfigMap("a", "2"), b.ConfigMap("absent", "2"))
	b.mustRest()
	assert.NotContains(t, strings.Join(b.Writes(), "\n"), "configmaps")
	assert.Len(t, b.Field(testenv.Records, b.recordName(), "status.appliedResources"), 1)
}

func TestAnotherSpellingOfAQuantityChangesNothing(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const pod = `containers: [{name: a, image: a, resources: {limits: {%s}}}]`
		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "cpu: 2000m, memory: 1.5Gi"), ""))
		assert.Equal(t, []apply.Action{apply.Unchanged}, b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "cpu: 2, memory: 1536Mi"), "")))
		b.mustRest()
	})
}

func TestEmptyingAFieldIsAChange(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const pod = `hostNetwork: %s, nodeSelector: %s, containers: [{name: a, image: a, args: %s, env: %s}]`
		for _, empty := range [][]any{{"false", "{}", "[]", "[]"}, {"null", "null", "null", "null"}} {
			b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "true", "{a: a}", "[a]", "[{name: A}]"), ""))
			b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, empty...), ""))
			assert.NotRegexp(t, "hostNetwork|nodeSelector|args|env", fmt.Sprint(b.Field(testenv.Deployments, "web", "spec")))
			b.mustRest()
		}
	})
}

func TestANullRemovesWhatOthersSetButNotWhatWasGenerated(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	manifest := func(fields string) string { return fixture.Pods(b.Name, `containers: [{name: web, `+fields+`}]`, "") }
	b.mustApply("", manifest("image: one"))
	b.Edit(testenv.Deployments, "web", `[{op: add, path: /spec/template/spec/containers/0/command, value: [theirs]}]`)
	b.mustApply("", manifest("image: two"))
	b.mustApply("", manifest("image: two, command: null"))
	assert.Nil(t, b.Field(testenv.Deployments, "web", container+"command"))

	b.mustApply("", b.Manifest("batch/v1 Job", "a", `spec: {selector: null, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}`))
	b.memory = []byte("null")
	b.mustRest()
}

func TestAPodSpecMayBeAsLooseAsKubectlLetsItBe(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		for _, value := range []string{"one", "two"} {
			b.mustApply(options, fixture.Pods(b.Name, `serviceAccount: `+value+`, imagePullSecrets: [{name: a}, {name: a}],
				hostAliases: [{ip: 127.0.0.1, hostnames: [first]}, {ip: 127.0.0.1, hostnames: [second]}],
				containers: [{name: a, image: a, ports: [{name: a, containerPort: 80, protocol: ""}, {containerPort: 81}, {containerPort: 81}]}]`, ""),
				b.Manifest("v1 Service", "a, labels: {a: "+value+"}", `spec: {ports: [{name: a, port: 80, protocol: ""}]}`))
			assert.Equal(t, value, b.Field(testenv.Deployments, "web", "spec.template.spec.serviceAccountName"))
			assert.Regexp(t, "first.*second", b.Field(testenv.Deployments, "web", "spec.template.spec.hostAliases"))
			b.mustRest()
		}
	})
}

func TestAServicesPortsChangeWithoutLosingWhatWasAllocated(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		service := func(ports string) string {
			return b.Manifest("v1 Service", "dns", `spec: {type: NodePort, clusterIP: "", ports: [`+ports+`]}`)
		}
		allocated := func() []any {
			return []any{b.Field(testenv.Services, "dns", "spec.clusterIP"), b.Field(testenv.Services, "dns", "spec.ports.0.nodePort")}
		}
		b.mustApply(options, service(`{name: tcp, port: 53, targetPort: 1}`))
		before := allocated()
		b.mustApply(options, service(`{name: tcp, port: 53, targetPort: 2}, {name: udp, port: 53, protocol: UDP}`))
		assert.Equal(t, before, allocated())
		assert.EqualValues(t, 2, b.Field(testenv.Services, "dns", "spec.ports.0.targetPort"))
		b.mustApply(options, service(`{name: udp, port: 53, protocol: UDP}`))
		assert.Len(t, b.Field(testenv.Services, "dns", "spec.ports"), 1)
		assert.Equal(t, "UDP", b.Field(testenv.Services, "dns", "spec.ports.0.protocol"))
	})
}

func TestOneChoiceCanReplaceAnother(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		const pod = `volumes: [{name: a, %s}], containers: [{name: a, image: a, readinessProbe: {%s}}]`
		set := func(spec string) string {
			return strings.Replace(fixture.Pods(b.Name, "containers: [{name: a, image: a}]", spec), "Deployment", "StatefulSet", 1)
		}
		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "", "httpGet: {port: 80}"), ""), set(""))
		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "emptyDir: {}", "httpGet: {port: 80}"), ""), set(""))
		b.mustApply(options, fixture.Pods(b.Name, fmt.Sprintf(pod, "configMap: {name: a}", "exec: {command: [a]}"), "strategy: {type: Recreate}"), set("updateStrategy: {type: OnDelete}"))
		assert.Equal(t, map[string]any{"type": "Recreate"}, b.Field(testenv.Deployments, "web", "spec.strategy"))
		b.mustRest()
	})
}

func TestOfARepeatedVariableTheLastCounts(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		for _, value := range []string{"second", "third"} {
			b.mustApply(options, fixture.Pods(b.Name, `containers: [{name: a, image: a, env: [{name: A, value: first}, {name: A, value: `+value+`}]}]`, ""))
			env := b.Field(testenv.Deployments, "web", container+"env").([]any)
			assert.Equal(t, map[string]any{"name": "A", "value": value}, env[len(env)-1])
			b.mustRest()
		}
	})
}

func TestADashRemovesALabelUnderUpdate(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.Create(testenv.ConfigMaps, b.Manifest("v1 ConfigMap", "a, labels: {old: a, theirs: a}", ""))
	b.mustApply("", b.Manifest("v1 ConfigMap", `a, labels: {old-: ""}, finalizers: [example.com/hold]`, ""), b.Manifest("v1 ConfigMap", `new, labels: {old-: ""}, finalizers: [example.com/hold]`, ""))
	assert.Equal(t, map[string]string{"theirs": "a"}, b.Get(testenv.ConfigMaps, "a").GetLabels())
	assert.Empty(t, b.Get(testenv.ConfigMaps, "new").GetLabels())
	assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetFinalizers(), "they count only at creation")
	assert.NotEmpty(t, b.Get(testenv.ConfigMaps, "new").GetFinalizers())
	b.mustRest()
}

func TestMemoryOfFormat1IsUnderstood(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.Manifest("v1 ConfigMap", "a", "data: {value: kept, dropped: a}"))
	b.memory = fmt.Appendf(nil, `{"/configmaps/%[1]s/a": {"uid": %[2]q, "strategy": "Update/work-agent/false", "result": "0a",
		"manifest":{"apiVersion":"v1","data":{"dropped":"a","value":"kept"},"kind":"ConfigMap","metadata":{"name":"a","namespace":%[1]q}}}}`,
		b.Name, b.Get(testenv.ConfigMaps, "a").GetUID())
	format1 := b.memory
	b.mustRest()
	b.memory = format1
	b.mustApply("", b.ConfigMap("a", "kept"))
	assert.Len(t, b.Field(testenv.ConfigMaps, "a", "data"), 1)
}
