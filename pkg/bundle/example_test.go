package bundle_test

import (
	"fmt"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

func ExampleValidate() {
	var manifest workv1.Manifest
	manifest.Raw = []byte(`{"apiVersion": "v1", "kind": "ConfigMap"}`)
	spec := bundle.Spec{Header: bundle.Header{Name: "shop"}}
	spec.Work.Workload.Manifests = []workv1.Manifest{manifest}

	bundle.Default(&spec.Work)
	fmt.Println(bundle.Validate(spec).ToAggregate())
	// Output: spec.workload.manifests[0].metadata.name: Required value: every manifest needs a name
}

func ExampleResourceID() {
	fmt.Println(bundle.ResourceID("hub", "edge1", "shop"))
	// Output: b9d73af0-9afa-583f-9d24-6767d64ffc5a
}
