package apply_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
			const recordWrites = 3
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
