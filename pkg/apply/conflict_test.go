package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
