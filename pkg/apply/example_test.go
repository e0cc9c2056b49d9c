package apply_test

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A bundle is applied twice, edited on the cluster, repaired and deleted.
func Example() {
	ctx := context.Background()
	client := must(kube.NewClient(cluster.Admin.Config)) // Any *rest.Config.
	engine := apply.New(apply.Config{Client: client, Hub: "broker.example:8883"})
	if err := engine.Prepare(ctx); err != nil {
		panic(err)
	}

	spec := bundle.Spec{Header: bundle.Header{Source: "example", ID: "shop", Version: 1}}
	spec.Work.Workload.Manifests = []workv1.Manifest{{RawExtension: runtime.RawExtension{
		Raw: []byte(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "hours"}, "data": {"closes": "20:00"}}`),
	}}}
	var result apply.Result
	for range 2 {
		result = must(engine.Apply(ctx, spec, result.Memory))
		fmt.Println(result.Outcomes[0].Action)
	}

	// A program would learn of this from a watch, such as a kube.Watcher.
	ref, _ := result.Outcomes[0].Ref()
	edited := must(client.For(ref).Patch(ctx, ref.Name, types.MergePatchType,
		[]byte(`{"data": {"closes": "12:00"}}`), metav1.PatchOptions{FieldManager: "someone"}))
	if result.Outcomes[0].Outdated(edited) {
		result = must(engine.Repair(ctx, spec, result.Memory, map[kube.Ref]*unstructured.Unstructured{ref: edited}))
		repaired := result.Outcomes[0]
		fmt.Println(repaired.Action, repaired.Drift.Fields, repaired.Drift.Managers, repaired.Live.Object["data"])
	}

	fmt.Println("left:", len(must(engine.Delete(ctx, spec)).Terminating))
	// Output:
	// created
	// unchanged
	// updated [.data.closes] [someone] map[closes:20:00]
	// left: 0
}
