package apply_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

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
	spec   bundle.Spec
	memory []byte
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
	result, err := b.engine.Apply(b.t.Context(), b.spec, memory)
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

// strategy returns the options that give every kind in these tests one strategy.
func strategy(fields string) string {
	options := "manifestConfigs:"
	for _, resource := range []string{"resource: configmaps", "resource: secrets", "resource: services", "group: apps, resource: deployments"} {
		options += fmt.Sprintf("\n- {resourceIdentifier: {%s, namespace: '*', name: '*'}, updateStrategy: {%s}}", resource, fields)
	}
	return options
}

func withBothStrategies(t *testing.T, test func(t *testing.T, b *testBundle, options string)) {
	t.Helper()
	for _, name := range []string{"Update", "ServerSideApply"} {
		t.Run(name, func(t *testing.T) { test(t, newSpoke(t).bundle("shop"), strategy("type: "+name)) })
	}
}

func ExampleEngine() {
	ctx := context.Background()
	client, err := kube.NewClient(cluster.Admin.Config)
	if err != nil {
		panic(err)
	}
	engine := apply.New(apply.Config{Client: client, Hub: "broker.example:8883"})
	if err := engine.Prepare(ctx); err != nil {
		panic(err)
	}

	spec := fixture.Spec("shop", 1, fixture.Work("", `{apiVersion: v1, kind: ConfigMap, metadata: {name: pages}}`))
	var result apply.Result
	for range 2 {
		result, err = engine.Apply(ctx, spec, result.Memory)
		fmt.Println(result.Outcomes[0].Action, err)
	}
	result, err = engine.Delete(ctx, spec)
	fmt.Println(len(result.Terminating), err)
	// Output:
	// created <nil>
	// unchanged <nil>
	// 0 <nil>
}
