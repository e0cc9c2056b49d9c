package manifest

import (
	"cmp"
	"fmt"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Bundle is a ManifestWork that is ready for the hub.
type Bundle struct {
	*workv1.ManifestWork
	Source
}

// isWork is loose, so that a typo is refused: wrapped as a plain manifest, it would replace the whole bundle.
func (d document) isWork() bool {
	return strings.EqualFold(d.GetKind(), v1alpha1.BundleKind.Kind) || (d.has("spec", "workload") && d.groupKind().Group == workv1.GroupName)
}

func (o Options) decodeWork(d document) (Bundle, error) {
	work := &workv1.ManifestWork{}
	err := d.decode(v1alpha1.BundleKind, o.Name, work)
	switch work.Namespace = cmp.Or(work.Namespace, o.Cluster); {
	case err != nil:
	case o.Selector != nil && work.Namespace != "":
		err = fmt.Errorf("%s: metadata.namespace names the cluster %q; remove it to make this the template of a set", d.of("metadata.namespace"), work.Namespace)
	case o.Selector == nil && work.Namespace == "":
		err = fmt.Errorf("%s: no cluster: set metadata.namespace, or give --cluster", d.of("metadata"))
	case work.Namespace != cmp.Or(o.Cluster, work.Namespace):
		err = fmt.Errorf("%s: metadata.namespace is %q, but --cluster is %q; leave one out", d.of("metadata.namespace"), work.Namespace, o.Cluster)
	}
	return Bundle{work, Source{object: d.place}}, err
}
