package apply_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const writeVerbs = "get, create, update, patch"

// executor returns the option for a new service account that has the given rules, once they are in force.
func (s spoke) executor(name, rules string) string {
	s.t.Helper()
	s.Create(testenv.Roles, s.Manifest(rbac+"Role", name, `rules: [{apiGroups: [""], resources: [endpoints], verbs: [get]}, `+rules+`]`))
	s.Create(testenv.RoleBindings, s.Manifest(rbac+"RoleBinding", name,
		`roleRef: {kind: Role, name: `+name+`}, subjects: [{kind: ServiceAccount, namespace: `+s.Name+`, name: `+name+`}]`))
	option := "\nexecutor: {subject: {type: ServiceAccount, serviceAccount: {namespace: " + s.Name + ", name: " + name + "}}}"
	probe := s.bundle("probe-" + name)
	testenv.Eventually(s.t, func(c *assert.CollectT) {
		assert.NoError(c, probe.apply(fixture.Strategy("type: ReadOnly", "endpoints")+option, s.Manifest("v1 Endpoints", "a", "")).Outcomes[0].Err)
	})
	return option
}

func TestAnExecutorNeedsTheRightsThatItsStrategyUses(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	rule := func(verbs string) string { return `{apiGroups: [""], resources: [configmaps], verbs: [` + verbs + `]}` }
	reader, writer, owner := b.executor("reader", rule("get")), b.executor("writer", rule(writeVerbs)), b.executor("owner", rule(writeVerbs+", delete"))

	err := b.fails(reader, b.ConfigMap("a", "1"))
	require.ErrorIs(t, err, apply.ErrExecutor)
	require.ErrorContains(t, err, ":reader is not allowed to create configmaps "+b.Name+"/a")
	assert.True(t, apply.Retryable(err))
	require.ErrorContains(t, b.fails(writer, b.ConfigMap("a", "1")), "not allowed to delete")
	require.Empty(t, b.Values())

	b.mustApply(fixture.ReadOnly+reader, b.ConfigMap("a", "1"))
	b.mustApply(fixture.Orphan+writer, b.ConfigMap("a", "1"))
	outcomes := b.apply(owner, b.Manifest("v1 Secret", "a", ""), b.ConfigMap("a", "2")).Outcomes
	require.ErrorIs(t, outcomes[0].Err, apply.ErrExecutor)
	assert.Nil(t, b.Get(testenv.Secrets, "a"))

	// Losing a right removes nothing, and a delete is not checked.
	require.Error(t, b.fails(reader, b.ConfigMap("a", "3")))
	assert.Equal(t, map[string]string{"a": "2"}, b.Values())
	b.delete()
	assert.Empty(t, b.Values())
}

func TestAnExecutorThatMayNotDeleteCannotRecreate(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	options := fixture.Orphan + b.executor("writer", `{apiGroups: [""], resources: [secrets], verbs: [`+writeVerbs+`]}`)
	b.mustApply(options, b.Manifest("v1 Secret", "a", "type: one"))
	require.ErrorContains(t, b.fails(options, b.Manifest("v1 Secret", "a", "type: two")), "not allowed to delete")
}

func TestAnExecutorGrantsNoRightThatItLacks(t *testing.T) {
	withBothStrategies(t, func(t *testing.T, b *testBundle, options string) {
		options += b.executor("granter", `{apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [`+writeVerbs+`, delete]}`)
		role := func(name, resource string) string {
			return b.Manifest(rbac+"Role", name, `rules: [{apiGroups: [""], resources: [`+resource+`], verbs: [get]}]`)
		}
		binding := func(to string) string {
			return b.Manifest(rbac+"RoleBinding", "a", `roleRef: {kind: `+to+`}, subjects: [{kind: User, name: a}]`)
		}
		b.mustApply(options, binding("Role, name: a"), role("a", "endpoints"))
		b.again()

		b.Create(testenv.Roles, role("mighty", "secrets"))
		for _, manifest := range []string{
			role("a", "secrets"), role("new", "secrets"), binding("ClusterRole, name: cluster-admin"),
			b.Manifest(rbac+"Role", "mighty, labels: {a: a}", ""), // It shows no rule, and changes a role that has one.
		} {
			err := b.fails(options, manifest)
			require.ErrorIs(t, err, apply.ErrExecutor)
			require.ErrorContains(t, err, "escalation")
		}
		// Its own roleRef is harmless, and the server's first objection is a conflict over it.
		b.Create(testenv.RoleBindings, b.Manifest(rbac+"RoleBinding", "mighty", `roleRef: {kind: Role, name: mighty}`))
		_, executor, _ := strings.Cut(options, "\nexecutor")
		err := b.fails(ignoring("OnSpokePresent", "jsonPaths: [.roleRef.name]", "")+"\nexecutor"+executor,
			b.Manifest(rbac+"RoleBinding", "mighty", `roleRef: {kind: Role, name: granter}, subjects: [{kind: User, name: a}]`))
		require.ErrorContains(t, err, "escalation")

		assert.Nil(t, b.Get(testenv.Roles, "new"))
		assert.Empty(t, b.Get(testenv.Roles, "mighty").GetLabels())
	})
}

func TestAnExecutorThatIsNoServiceAccountIsRefused(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	for _, subject := range []string{"type: User", "type: ServiceAccount"} {
		require.ErrorIs(t, b.fails("executor: {subject: {"+subject+"}}", b.ConfigMap("a", "1")), apply.ErrUnsupported)
	}
	assert.NotContains(t, strings.Join(b.Writes(), "\n"), "configmaps")
}

func TestAnObjectIsWithheldUnlessTheExecutorWasFoundToHaveTheRights(t *testing.T) {
	b := newSpoke(t).bundle("shop")
	twice := func(namespace string) string {
		return `{apiVersion: v1, kind: Namespace, metadata: {name: default, namespace: ` + namespace + `}}`
	}
	var withheld []bool
	for _, outcome := range b.apply(fixture.Strategy("type: ReadOnly", "endpoints")+b.executor("reader", ""), twice("a"), twice("b"), b.Manifest("v1 Endpoints", "a", "")).Outcomes {
		withheld = append(withheld, outcome.Withheld)
	}
	assert.Equal(t, []bool{true, true, false}, withheld)
}
