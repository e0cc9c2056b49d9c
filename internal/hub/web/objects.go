package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/internal/standing"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	objectsPerPage = 50
	listedFeedback = 8
)

// object is a manifest with what the agent has said of it.
type object struct {
	// Key names it in every version.
	Key, Kind, Name, Link string
	Applied, Health       string
	// Message is empty if all is well.
	Message string
	// Notes are the conditions that the other fields leave unsaid.
	Notes    []metav1.Condition
	Feedback some[feedback]
	Tree     bundle.Tree

	manifest []byte
	status   workv1.ManifestCondition
}

type feedback struct{ Name, Value string }

func keyOf(m workv1.ManifestResourceMeta) string {
	return path.Join(schema.GroupKind{Group: m.Group, Kind: m.Kind}.String(), m.Namespace, m.Name)
}

// objectsOf goes by the manifests, since the status may be of another version, or missing.
func objectsOf(sight store.Sight) ([]*object, error) {
	byKey, byOrdinal := map[string]workv1.ManifestCondition{}, map[int]workv1.ManifestCondition{}
	for _, m := range sight.Status.ResourceStatus.Manifests {
		byKey[keyOf(m.ResourceMeta)], byOrdinal[int(m.ResourceMeta.Ordinal)] = m, m
	}
	objects := make([]*object, len(sight.Spec.Workload.Manifests))
	for i, manifest := range sight.Spec.Workload.Manifests {
		var head struct {
			metav1.TypeMeta
			Metadata struct{ Namespace, Name string }
		}
		if err := json.Unmarshal(manifest.Raw, &head); err != nil {
			return nil, fmt.Errorf("manifests[%d]: %w", i, err)
		}
		id := workv1.ManifestResourceMeta{Group: head.GroupVersionKind().Group, Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name}
		status, found := byKey[keyOf(id)]
		// The agent may have corrected the namespace, or not have known the kind.
		if m := byOrdinal[i].ResourceMeta; !found && ((m.Kind == id.Kind && m.Name == id.Name) || store.Evaluates(sight.Status, sight.Current.Version)) {
			status = byOrdinal[i]
		}
		objects[i] = &object{Key: keyOf(id), Kind: id.Kind, Name: path.Join(id.Namespace, id.Name), manifest: manifest.Raw, status: status}
		objects[i].judge(sight)
	}
	return objects, nil
}

// judge takes a condition without a version as current: OCM gives one only to an object's Applied.
func (o *object) judge(sight store.Sight) {
	version := int64(sight.Current.Version)
	current := func(conditionType string) *metav1.Condition {
		if c := meta.FindStatusCondition(o.status.Conditions, conditionType); c != nil && cmp.Or(c.ObservedGeneration, version) == version {
			return c
		}
		return nil
	}
	o.Applied, o.Health = standing.Pending, standing.Pending
	if sight.Compacted || sight.Diverged != nil || sight.Current.Delete || store.Evaluates(sight.Status, sight.Current.Version) {
		o.Applied, o.Health = standing.None, standing.None
	}
	if health := current(bundle.ConditionHealthy); health != nil {
		if o.Health = bundle.HealthOf(*health); health.Status != metav1.ConditionTrue {
			o.Message = health.Message
		}
	} else if available := current(workv1.ManifestAvailable); available != nil && available.Status != metav1.ConditionTrue {
		o.Message = available.Message
	}
	if applied := current(workv1.ManifestApplied); applied != nil {
		if o.Applied = string(applied.Status); applied.Status != metav1.ConditionTrue {
			o.Message = applied.Message
		}
	}
}

func (o *object) isTroubled() bool {
	return o.Applied == string(metav1.ConditionFalse) || o.Message != "" || meta.IsStatusConditionTrue(o.status.Conditions, bundle.ConditionContested)
}

// detail fills in what only an object that is shown needs.
func (o *object) detail(feedbackLimit int) {
	var err error
	if o.Tree, err = bundle.TreeOf(o.status); err != nil {
		o.Notes = append(o.Notes, metav1.Condition{Type: bundle.ConditionTree, Status: metav1.ConditionUnknown, Message: "The agent's tree cannot be read"})
	}
	if len(o.Tree.Objects) > 0 && o.Applied != string(metav1.ConditionFalse) { // The message ends by repeating a row of the tree.
		o.Message, _, _ = strings.Cut(o.Message, "; Pod ")
	}
	for _, c := range o.status.Conditions {
		if isNote(c) {
			o.Notes = append(o.Notes, c)
		}
	}
	values := firstOf(o.status.StatusFeedbacks.Values, feedbackLimit)
	o.Feedback.More = values.More
	for _, value := range values.Items {
		pair := resourcemeta.Feedback([]workv1.FeedbackValue{value})
		o.Feedback.Items = append(o.Feedback.Items, feedback{value.Name, strings.TrimPrefix(pair, value.Name+"=")})
	}
}

func isNote(c metav1.Condition) bool {
	switch c.Type {
	case workv1.ManifestApplied, bundle.ConditionHealthy:
		return false
	case workv1.ManifestAvailable:
		return bundle.IsFromRule(c)
	case bundle.ConditionTree, bundle.ConditionFeedbackSynced:
		return c.Status != metav1.ConditionTrue
	}
	return true
}

// objectList is one page of a bundle's objects, the troubled ones first.
type objectList struct {
	Items     []*object
	Pager     pager
	Conflicts some[conflict]
}

func listObjects(sight store.Sight, here address) (*objectList, error) {
	objects, err := objectsOf(sight)
	if err != nil {
		return nil, err
	}
	var troubled, others []*object
	wanted := parseSearch(here.Get("q"))
	for _, o := range objects {
		switch {
		case !wanted.finds(newNamed(o.Key, nil)):
		case o.isTroubled():
			troubled = append(troubled, o)
		default:
			others = append(others, o)
		}
	}
	l := &objectList{Conflicts: conflictsOf(objects)}
	l.Items, l.Pager = paginate(slices.Concat(troubled, others), objectsPerPage, here)
	for _, o := range l.Items {
		o.detail(listedFeedback)
		o.Link = here.With("object", o.Key)
	}
	return l, nil
}
