package apply_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

var cluster *testenv.ControlPlane

func TestMain(m *testing.M) { os.Exit(testenv.Main(m, testenv.Options{}, &cluster)) }

// spoke has an engine of its own. It has no garbage collector, so every delete is the engine's.
type spoke struct {
	*testenv.Sandbox
	t      *testing.T
	engine *apply.Engine
}

func newSpoke(t *testing.T) spoke {
	t.Helper()
	t.Parallel()
	s := spoke{Sandbox: cluster.Sandbox(t), t: t}
	client, err := kube.NewClient(s.User.Config)
	require.NoError(t, err)
	s.engine = apply.New(apply.Config{Client: client, Hub: s.Name})
	require.NoError(t, s.engine.Prepare(t.Context()))
	return s
}

// testBundle keeps what an agent would between the passes over one bundle.
type testBundle struct {
	spoke
	spec     bundle.Spec
	memory   []byte
	complete string
}

func (s spoke) bundle(name string) *testBundle {
	return &testBundle{spoke: s, spec: fixture.Spec(name, 0, fixture.Work("")), memory: []byte("null")}
}

func (b *testBundle) recordName() string {
	return fmt.Sprintf("%x-%s", sha256.Sum256([]byte(b.Name)), b.spec.Name)
}

// apply runs a pass over a new version.
func (b *testBundle) apply(options string, manifests ...string) apply.Result {
	b.t.Helper()
	b.spec = fixture.Spec(b.spec.Name, b.spec.Version+1, fixture.Work(options, manifests...))
	bundle.Default(&b.spec.Work)
	return b.again()
}

func (b *testBundle) again() apply.Result {
	b.t.Helper()
	var memory apply.Memory
	require.NoError(b.t, json.Unmarshal(b.memory, &memory))
	result, err := b.engine.Apply(b.t.Context(), b.spec, memory.WithComplete(func(object workv1.ManifestResourceMeta, _ *unstructured.Unstructured) bool {
		return object.Name == b.complete
	}))
	require.NoError(b.t, err)
	b.memory, err = json.Marshal(result.Memory)
	require.NoError(b.t, err)
	return result
}

func (b *testBundle) mustApply(options string, manifests ...string) (actions []apply.Action) {
	b.t.Helper()
	for _, outcome := range b.apply(options, manifests...).Outcomes {
		require.NoError(b.t, outcome.Err)
		actions = append(actions, outcome.Action)
	}
	return actions
}

func (b *testBundle) delete() apply.Result {
	b.t.Helper()
	result, err := b.engine.Delete(b.t.Context(), b.spec)
	require.NoError(b.t, err)
	return result
}

// fails runs a pass over a new version, and returns the error of its first manifest.
func (b *testBundle) fails(options string, manifests ...string) error {
	b.t.Helper()
	err := b.apply(options, manifests...).Outcomes[0].Err
	require.Error(b.t, err)
	return err
}

// mustRest shows that another pass finds nothing to write.
func (b *testBundle) mustRest() {
	b.t.Helper()
	before := len(b.Writes())
	for _, outcome := range b.again().Outcomes {
		require.NoError(b.t, outcome.Err)
		assert.Equal(b.t, apply.Unchanged, outcome.Action, outcome.Meta.Kind)
	}
	assert.Empty(b.t, b.Writes()[before:])
}

// mustRepair runs a pass that has to put back the bundle's first object, and then one that rests.
func (b *testBundle) mustRepair() *apply.Drift {
	b.t.Helper()
	outcome := b.again().Outcomes[0]
	require.NoError(b.t, outcome.Err)
	require.NotNil(b.t, outcome.Drift)
	b.mustRest()
	return outcome.Drift
}

// managers returns the managedFields of the object "a" as "MANAGER OPERATION".
func (b *testBundle) managers(resource schema.GroupVersionResource) (managers []string) {
	for _, entry := range b.Get(resource, "a").GetManagedFields() {
		managers = append(managers, entry.Manager+" "+string(entry.Operation))
	}
	return managers
}

// withOverridingStrategies is for those that undo any edit.
func withOverridingStrategies(t *testing.T, test func(t *testing.T, b *testBundle, options string)) {
	t.Helper()
	t.Parallel()
	t.Run("Update", func(t *testing.T) { test(t, newSpoke(t).bundle("shop"), "") })
	t.Run("forced", func(t *testing.T) { test(t, newSpoke(t).bundle("shop"), fixture.ServerSide("force: true")) })
}

func withBothStrategies(t *testing.T, test func(t *testing.T, b *testBundle, options string)) {
	t.Helper()
	t.Parallel()
	for _, name := range []string{"Update", "ServerSideApply"} {
		t.Run(name, func(t *testing.T) { test(t, newSpoke(t).bundle("shop"), fixture.Strategy("type: "+name)) })
	}
}
