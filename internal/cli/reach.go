package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/redact"
)

// fleet has the labels of each cluster.
type fleet map[string]labels.Set

func (f fleet) selectedBy(by *metav1.LabelSelector) sets.Set[string] {
	names := sets.New[string]()
	selector, err := metav1.LabelSelectorAsSelector(by)
	for name, has := range f {
		if err == nil && selector.Matches(has) {
			names.Insert(name)
		}
	}
	return names
}

// emptyStages names those that get none of the selected clusters.
func (f fleet) emptyStages(set *v1alpha1.BundleSet, selected sets.Set[string]) (names []string) {
	if set.Spec.Rollout == nil {
		return nil
	}
	for _, stage := range set.Spec.Rollout.Stages {
		left := selected.Difference(f.selectedBy(cmp.Or(stage.Selector, &metav1.LabelSelector{})))
		if len(left) == len(selected) {
			names = append(names, stage.Name)
		}
		selected = left
	}
	return names
}

func metadataOf(ctx context.Context, list *rest.Request) ([]metav1.PartialObjectMetadata, error) {
	found, err := call[metav1.PartialObjectMetadataList](ctx, list.SetHeader("Accept", namesOnly), nil)
	if err != nil {
		return nil, err
	}
	return found.Items, nil
}

// surveyReach works out what only all the edits of clusters and sets together show. The
// hub sees one cluster at a time, and so cannot guard a set against a file that relabels many.
func (c *client) surveyReach(ctx context.Context, edits []*edit) error {
	clusters, err := metadataOf(ctx, c.clusters(http.MethodGet))
	if err != nil {
		return err
	}
	stored, err := call[v1alpha1.List[*v1alpha1.BundleSet]](ctx, c.sets(http.MethodGet), nil)
	if err != nil {
		return err
	}
	before := fleet{}
	for _, cluster := range clusters {
		before[cluster.Name] = cluster.Labels
	}
	after, relabels, secret := maps.Clone(before), map[string]*outcome{}, sets.New[string]()
	for _, e := range edits { // Clusters come first.
		switch e.planned.secretValues = secret; planned := e.planned.object.(type) {
		case *v1alpha1.Cluster:
			after[planned.Name], relabels[planned.Name] = planned.Labels, e.planned
			if dropped := slices.Concat(droppedKeys("label", e.before.GetLabels(), planned.Labels), droppedKeys("value", valuesOf(e.before), planned.Spec.Values)); len(dropped) > 0 {
				c.warn("%s loses what the input lacks: %s", title(planned), someOf(dropped))
			}
		case *v1alpha1.BundleSet:
			secret.Insert(redact.SecretValues(planned.Spec.Template)...)
			selected := after.selectedBy(planned.Spec.ClusterSelector)
			e.planned.Leaves = sets.List(after.selectedBy(e.before.(*v1alpha1.BundleSet).Spec.ClusterSelector).Difference(selected))
			if len(selected) == 0 {
				c.warn(`%s selects no cluster; "hub cluster list" shows their labels`, title(planned))
			} else if empty := after.emptyStages(planned, selected); len(empty) > 0 {
				c.warn(`%s will wait at stage %s, which has no cluster; "hub cluster list" shows their labels`, title(planned), empty[0])
			}
		}
	}
	for _, set := range stored.Items {
		secret.Insert(redact.SecretValues(set.Spec.Template)...)
		had := before.selectedBy(set.Spec.ClusterSelector)
		lost := sets.List(had.Difference(after.selectedBy(set.Spec.ClusterSelector)))
		for _, name := range lost {
			relabels[name].Leaves = append(relabels[name].Leaves, set.Name)
		}
		if _, allowed := v1alpha1.RemovalLimit(set.Spec.MaxRemoval, len(had)); len(lost) > allowed {
			relabels[lost[0]].Removals = append(relabels[lost[0]].Removals,
				fmt.Sprintf("%s: the new labels take it from %d of its %d clusters (%s)", title(set), len(lost), len(had), someOf(lost)))
		}
	}
	return nil
}

func droppedKeys[V any](noun string, before, after map[string]V) (dropped []string) {
	for _, key := range sets.List(sets.KeySet(before).Difference(sets.KeySet(after))) {
		dropped = append(dropped, noun+" "+key)
	}
	return dropped
}

// someOf names the first few.
func someOf(names []string) string {
	const few = 5
	if len(names) > few {
		names = append(slices.Clone(names[:few]), fmt.Sprintf("and %d more", len(names)-few))
	}
	return strings.Join(names, ", ")
}
