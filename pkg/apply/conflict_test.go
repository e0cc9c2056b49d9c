package apply_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

// conflicts returns an error's conflicts as "FIELD MANAGER BUNDLE".
func conflicts(t *testing.T, err error) (found []string) {
	t.Helper()
	conflict, isConflict := errors.AsType[*apply.ConflictError](err)
	require.True(t, isConflict, "%v", err)
	assert.False(t, apply.Retryable(err))
	for _, c := range conflict.Conflicts {
		found = append(found, strings.TrimSpace(c.Field+" "+c.Owner.Manager+" "+c.Bundle))
	}
	return found
}

func TestAConflictNamesEachFieldItsOwnerAndTheWayOut(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), fixture.ServerSide("")
	b.mustApply(options, b.web("one", 1))
	b.PatchAs("scaler", testenv.Deployments, "web", `spec: {replicas: 5}`, "scale")
	b.ApplyAs("updater", testenv.Deployments, b.Manifest("apps/v1 Deployment", "web", `spec: {template: {spec: {containers: [{name: web, image: theirs}]}}}`))

	err := b.fails(options, b.web("two", 2))
	assert.Equal(t, []string{".spec.replicas scaler", `.spec.template.spec.containers[name="web"].image updater`}, conflicts(t, err))
	assert.Regexp(t, `"scaler" \(Update of apps/v1 scale.* over .spec.replicas; .*"updater" \(Apply of apps/v1, last at 2.*ignoreFields, or set force`, err.Error())
	b.requireWeb("theirs", 5)
}

// M1, at the real server's cap of ten updaters.
func TestAFieldInFoldedHistoryConflictsLikeAnyOther(t *testing.T) {
	b, options := newSpoke(t).bundle("shop"), fixture.ServerSide("")
	pod := func(labels string) string {
		return b.Manifest("v1 Pod", "a, labels: {"+labels+"}", `spec: {containers: [{name: a, image: a}]}`)
	}
	b.mustApply(options, pod("ours: a"))
	want := []string{"work-agent Apply", "ancient-changes Update"}
	for i := 1; i <= 11; i++ {
		manager := fmt.Sprintf("u%02d", i)
		b.PatchAs(manager, testenv.Pods, "a", `metadata: {labels: {`+manager+`: "true"}}`)
		entries := b.Get(testenv.Pods, "a").GetManagedFields()
		b.PatchAs(manager, testenv.Pods, "a", `{}`)
		require.Equal(t, entries, b.Get(testenv.Pods, "a").GetManagedFields())
		if i > 2 {
			want = append(want, manager+" Update")
		}
	}
	require.Equal(t, want, b.managers(testenv.Pods))
	b.mustRest()

	const changed = "ours: b, u01: b, u02: b, u03: b"
	err := b.fails(options, pod(changed))
	assert.Equal(t, []string{".metadata.labels.u01 ancient-changes", ".metadata.labels.u02 ancient-changes", ".metadata.labels.u03 u03"}, conflicts(t, err))
	require.ErrorContains(t, err, "earlier updates whose authors are no longer known")
	b.mustApply(fixture.ServerSide("force: true"), pod(changed))
}

func TestOurOwnFoldedUpdateIsNotAssumedOurs(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply("", b.ConfigMap("a", "1"))
	for i := range 10 {
		b.PatchAs(fmt.Sprint("z", i), testenv.ConfigMaps, "a", fmt.Sprintf(`data: {k%d: a}`, i))
	}
	assert.Equal(t, []string{".data.value ancient-changes"}, conflicts(t, b.fails(fixture.ServerSide(""), b.ConfigMap("a", "2"))))
}

func TestMovingToServerSideApplyLeavesNoStaleOwnership(t *testing.T) {
	t.Parallel()
	manifest := func(b *testBundle, data string) string { return b.Manifest("v1 ConfigMap", "a", "data: {"+data+"}") }
	const before = "value: old, dropped: a"
	for name, start := range map[string]func(*testBundle){
		"Update":     func(b *testBundle) { b.mustApply("", manifest(b, before)) },
		"CreateOnly": func(b *testBundle) { b.mustApply(fixture.Strategy("type: CreateOnly"), manifest(b, before)) },
		"another manager": func(b *testBundle) {
			b.mustApply(fixture.ServerSide("fieldManager: work-agent-old"), manifest(b, before))
		},
		"kubectl apply": func(b *testBundle) {
			kubectl, err := testenv.Find(testenv.Kubectl)
			require.NoError(b.t, err)
			cmd := exec.CommandContext(b.t.Context(), kubectl, "--kubeconfig", cluster.Admin.Kubeconfig, "--cache-dir", b.t.TempDir(), "apply", "-f", "-")
			cmd.Stdin = strings.NewReader(string(fixture.Parse[json.RawMessage](manifest(b, before))))
			output, err := cmd.CombinedOutput()
			require.NoError(b.t, err, string(output))
		},
	} {
		t.Run(name, func(t *testing.T) {
			b, options := newSpoke(t).bundle("shop"), fixture.ServerSide("")
			start(b)
			b.Patch(testenv.ConfigMaps, "a", `data: {theirs: a}`)
			owners := b.managers(testenv.ConfigMaps)
			assert.Equal(t, []string{".data.theirs admin"}, conflicts(t, b.fails(options, manifest(b, "value: new, theirs: b"))))
			assert.Equal(t, owners, b.managers(testenv.ConfigMaps), "a conflict changes nothing")

			b.mustApply(options, manifest(b, "value: new"))
			assert.Equal(t, map[string]any{"value": "new", "theirs": "a"}, b.Field(testenv.ConfigMaps, "a", "data"))
			assert.Equal(t, []string{"work-agent Apply", "admin Update"}, b.managers(testenv.ConfigMaps))
			assert.Empty(t, b.Get(testenv.ConfigMaps, "a").GetAnnotations())
			assert.Len(t, b.Get(testenv.ConfigMaps, "a").GetOwnerReferences(), 1)
			b.mustRest()
		})
	}
}

func TestChangingStrategyRollsNothingOut(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	for _, options := range []string{"", fixture.ServerSide(""), "", fixture.ServerSide("fieldManager: work-agent-b")} {
		b.mustApply(options, b.rewritten()...)
		b.mustRest()
		assert.EqualValues(t, 1, b.Get(testenv.Deployments, "a").GetGeneration())
	}
}

func TestAValueThatTheServerRewritesIsNoConflict(t *testing.T) {
	s := newSpoke(t)
	first, second := s.bundle("first"), s.bundle("second")
	first.mustApply(fixture.ServerSide(""), s.rewritten()...)
	second.mustApply(fixture.ServerSide("fieldManager: work-agent-b"), s.rewritten()...)
	first.mustRest()
	second.mustRest()

	const pod = `containers: [{name: a, image: %s, resources: {limits: {cpu: 0.5}}}]`
	s.Create(testenv.Deployments, fixture.Pods(s.Name, fmt.Sprintf(pod, "one"), ""))
	adopter := s.bundle("adopter")
	assert.Len(t, conflicts(t, adopter.fails(fixture.ServerSide(""), fixture.Pods(s.Name, fmt.Sprintf(pod, "two"), ""))), 1)
	adopter.mustApply(fixture.ServerSide(""), fixture.Pods(s.Name, fmt.Sprintf(pod, "one"), ""))
	assert.Equal(t, 2, strings.Count(fmt.Sprint(s.Field(testenv.Deployments, "web", "metadata.managedFields")), "f:cpu"), "both own it")
}

func TestALaterKubectlApplyIsDriftAndNoHandover(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	b.mustApply(fixture.ServerSide(""), b.ConfigMap("a", "ours"))
	b.PatchAs("kubectl-client-side-apply", testenv.ConfigMaps, "a", `data: {value: theirs}`)
	assert.Equal(t, []string{".data.value kubectl-client-side-apply"}, conflicts(t, b.again().Outcomes[0].Err))
}

// withTwoBundles tries each way in which two bundles can write on equal terms.
func withTwoBundles(t *testing.T, test func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string)) {
	t.Helper()
	t.Parallel()
	for name, options := range map[string][2]string{
		"Update":         {"", ""},
		"one manager":    {fixture.ServerSide(""), fixture.ServerSide("")},
		"two managers":   {fixture.ServerSide(""), fixture.ServerSide("fieldManager: work-agent-b")},
		"both forced":    {fixture.ServerSide("force: true"), fixture.ServerSide("force: true, fieldManager: work-agent-b")},
		"Update, apply":  {"", fixture.ServerSide("")},
		"forced, Update": {fixture.ServerSide("force: true"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSpoke(t)
			test(t, s.bundle("first"), s.bundle("second"), options[0], options[1])
		})
	}
}

func TestAFieldStaysWithTheBundleThatHadIt(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		first.mustApply(firstOptions, first.ConfigMap("a", "1"))
		err := second.fails(secondOptions, first.ConfigMap("a", "2"))
		assert.Equal(t, []string{".data.value work-agent first"}, conflicts(t, err))
		require.ErrorContains(t, err, `bundle "first"`)
		first.mustRest()

		// Neither a restart nor a deletion of the object lets the other one in.
		second.intercepted(func(*rest.Config) {})
		first.engine = second.engine
		for _, b := range []*testBundle{first, second} {
			var memory apply.Memory
			require.NoError(t, json.Unmarshal(b.memory, &memory))
			b.engine.Recall(b.spec.Header, memory)
		}
		first.Delete(testenv.ConfigMaps, "a")
		for range 2 {
			require.Error(t, second.again().Outcomes[0].Err)
			require.NoError(t, first.again().Outcomes[0].Err)
		}
		assert.Equal(t, map[string]string{"a": "1"}, first.Values())

		uid := first.Get(testenv.ConfigMaps, "a").GetUID()
		unblocked := first.delete().Unblocked
		require.Len(t, unblocked, 1)
		assert.Equal(t, "second", unblocked[0].Name)
		require.NoError(t, second.again().Outcomes[0].Err)
		assert.Equal(t, map[string]string{"a": "2"}, first.Values())
		assert.Equal(t, uid, first.Get(testenv.ConfigMaps, "a").GetUID())
	})
}

func TestTwoBundlesCanChangeAFieldInTurn(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		first.mustApply(firstOptions, first.ConfigMap("a", "1"))
		second.mustApply(secondOptions, first.ConfigMap("a", "1"))
		assert.Contains(t, conflicts(t, second.fails(secondOptions, first.ConfigMap("a", "2")))[0], " first")
		assert.Len(t, first.apply(firstOptions, first.ConfigMap("a", "2")).Unblocked, 1)
		require.NoError(t, second.again().Outcomes[0].Err)
		assert.Equal(t, map[string]string{"a": "2"}, first.Values())
		first.mustRest()
		second.mustRest()
	})
}

func TestTwoBundlesKeepEachOthersFields(t *testing.T) {
	withTwoBundles(t, func(t *testing.T, first, second *testBundle, firstOptions, secondOptions string) {
		manifest := func(cpu, env string) string {
			return fixture.Pods(first.Name, `containers: [{name: a, image: a, resources: {limits: {cpu: `+cpu+`}}, env: [`+env+`]}]`, "")
		}
		first.mustApply(firstOptions, manifest("500m", "{name: BOTH}, {name: FIRST}"))
		second.mustApply(secondOptions, manifest("500m", "{name: BOTH}, {name: SECOND}"))
		first.mustRest()
		first.mustApply(firstOptions, manifest("500m", "{name: FIRST}"))
		second.mustRest()
		assert.Len(t, first.Field(testenv.Deployments, "web", container+"env"), 3)
		assert.Len(t, first.Get(testenv.Deployments, "web").GetOwnerReferences(), 2)

		second.mustApply(secondOptions, manifest("0.5", "{name: BOTH}, {name: SECOND}"))
		first.mustRest()
	})
}

func TestForceWinsOverABundleWithoutIt(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, first *testBundle, options string) {
		second := first.bundle("second")
		first.mustApply(options, first.ConfigMap("a", "1"))
		second.mustApply(fixture.ServerSide("force: true"), first.ConfigMap("a", "2"))
		assert.Equal(t, []string{".data.value work-agent second"}, conflicts(t, first.again().Outcomes[0].Err))
		second.mustRest()
	})
}

func TestAFieldThatOneBundleIgnoresIsTheOthersToSet(t *testing.T) {
	s := newSpoke(t)
	first, second := s.bundle("first"), s.bundle("second")
	first.mustApply(ignoring("OnSpokePresent", "jsonPaths: [.spec.replicas]", ""), s.web("one", 2))
	second.mustApply("", s.web("one", 3))
	first.mustRest()
	s.requireWeb("one", 3)
}

func TestAnotherAgentsBundleIsNamedByItsRecord(t *testing.T) {
	s := newSpoke(t)
	first, second := s.bundle("first"), s.bundle("second").intercepted(func(*rest.Config) {})
	first.mustApply(fixture.ServerSide(""), s.ConfigMap("a", "1"))
	assert.Equal(t, []string{".data.value work-agent first"}, conflicts(t, second.fails(fixture.ServerSide("fieldManager: work-agent-b"), s.ConfigMap("a", "2"))))
}
