package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
	kjson "sigs.k8s.io/json"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Bundle is a ManifestWork that is ready for the hub.
type Bundle struct {
	// Origin says where it is from, and ManifestOrigins, if it was wrapped, where each manifest is.
	Origin          string
	ManifestOrigins []string
	*workv1.ManifestWork
}

// Bundles returns the ManifestWorks among the documents, or one that wraps plain
// manifests. Cluster and name fill in what a ManifestWork leaves out, and may be empty.
func Bundles(documents []Document, cluster, name string) ([]Bundle, error) {
	// Loosely, so that the hub refuses a typo: wrapped as a plain manifest, it would replace the whole bundle.
	isWork := func(d Document) bool { return strings.EqualFold(d.GetKind(), v1alpha1.BundleKind.Kind) }
	plain := slices.IndexFunc(documents, func(d Document) bool { return !isWork(d) })
	switch {
	case len(documents) == 0:
		return nil, errors.New("the input holds no objects; nothing was changed")
	case plain >= 0 && slices.ContainsFunc(documents, isWork):
		return nil, fmt.Errorf("%s: a %s among ManifestWorks; move it into one, or apply it apart with --cluster and --name",
			documents[plain].Origin, documents[plain].GetKind())
	case plain >= 0 && (cluster == "" || name == ""):
		return nil, fmt.Errorf("%s: a %s is not a ManifestWork; give --cluster and --name to make a bundle of plain manifests",
			documents[plain].Origin, documents[plain].GetKind())
	case plain >= 0:
		b, err := wrap(documents, cluster, name)
		return []Bundle{b}, err
	}

	var bundles []Bundle
	origins := map[[2]string]string{}
	for _, d := range documents {
		work, err := decodeWork(d, cluster, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", d.Origin, err)
		}
		id := [2]string{work.Namespace, work.Name}
		if first, seen := origins[id]; seen {
			return nil, fmt.Errorf("%s: bundle %s/%s is also in %s", d.Origin, work.Namespace, work.Name, first)
		}
		origins[id] = d.Origin
		bundles = append(bundles, Bundle{Origin: d.Origin, ManifestWork: work})
	}
	return bundles, nil
}

func decodeWork(d Document, cluster, name string) (*workv1.ManifestWork, error) {
	data, err := d.MarshalJSON()
	if err != nil {
		return nil, err
	}
	work := &workv1.ManifestWork{}
	unknown, err := kjson.UnmarshalStrict(data, work)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, err
	}
	work.Namespace, work.Name = cmp.Or(work.Namespace, cluster), cmp.Or(work.Name, name)
	switch {
	case work.Namespace == "":
		return nil, errors.New("no cluster: set metadata.namespace, or give --cluster")
	case work.Name == "":
		return nil, errors.New("no name: set metadata.name, or give --name")
	case work.Namespace != cmp.Or(cluster, work.Namespace):
		return nil, fmt.Errorf("metadata.namespace is %q, but --cluster is %q", work.Namespace, cluster)
	case work.Name != cmp.Or(name, work.Name):
		return nil, fmt.Errorf("metadata.name is %q, but --name is %q", work.Name, name)
	}
	// A file that "hub get" wrote says what is wanted, not which state it replaces.
	work.UID, work.ResourceVersion, work.Status = "", "", workv1.ManifestWorkStatus{}
	return work, nil
}

// wellKnownKinds have feedback that needs no paths.
var wellKnownKinds = []schema.GroupKind{{Group: "apps", Kind: "Deployment"}, {Group: "apps", Kind: "DaemonSet"}, {Group: "batch", Kind: "Job"}, {Kind: "Pod"}}

// wrap makes one bundle that applies the documents server-side and reports what is well known of them.
func wrap(documents []Document, cluster, name string) (Bundle, error) {
	b := Bundle{Origin: "bundle " + name, ManifestWork: &workv1.ManifestWork{}}
	b.SetGroupVersionKind(v1alpha1.BundleKind)
	b.Namespace, b.Name = cluster, name
	configured := map[schema.GroupKind]bool{}
	for _, d := range documents {
		var m workv1.Manifest
		var err error
		if m.Raw, err = d.MarshalJSON(); err != nil {
			return Bundle{}, fmt.Errorf("%s: %w", d.Origin, err)
		}
		b.Spec.Workload.Manifests, b.ManifestOrigins = append(b.Spec.Workload.Manifests, m), append(b.ManifestOrigins, d.Origin)

		kind := d.GroupVersionKind().GroupKind()
		if configured[kind] {
			continue
		}
		configured[kind] = true
		config := workv1.ManifestConfigOption{
			ResourceIdentifier: workv1.ResourceIdentifier{Group: kind.Group, Resource: plural(kind, documents), Namespace: "*", Name: "*"},
			UpdateStrategy:     &workv1.UpdateStrategy{Type: workv1.UpdateStrategyTypeServerSideApply},
		}
		if slices.Contains(wellKnownKinds, kind) {
			config.FeedbackRules = []workv1.FeedbackRule{{Type: workv1.WellKnownStatusType}}
		}
		b.Spec.ManifestConfigs = append(b.Spec.ManifestConfigs, config)
	}
	return b, nil
}

// Force lets a bundle of plain manifests take fields from their owners.
func (b Bundle) Force() error {
	if len(b.ManifestOrigins) == 0 {
		return errors.New("it is for plain manifests; in a ManifestWork, set updateStrategy.serverSideApply.force")
	}
	for _, config := range b.Spec.ManifestConfigs {
		config.UpdateStrategy.ServerSideApply = &workv1.ServerSideApplyConfig{Force: true}
	}
	return nil
}

// plural names a kind's resource without asking the cluster: by its CRD if that is
// among the documents, and otherwise as CRD generators do.
func plural(kind schema.GroupKind, documents []Document) string {
	for _, d := range documents {
		field := func(path ...string) string {
			value, _, _ := unstructured.NestedString(d.Object, path...)
			return value
		}
		if d.GetKind() == "CustomResourceDefinition" && field("spec", "group") == kind.Group && field("spec", "names", "kind") == kind.Kind {
			return field("spec", "names", "plural")
		}
	}
	return flect.Pluralize(strings.ToLower(kind.Kind))
}
