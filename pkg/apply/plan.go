package apply

import (
	"bytes"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// situation is all that the plan for one object depends on.
type situation struct {
	strategy strategy
	desired  *unstructured.Unstructured
	// content is the part of desired that is kept in line.
	content map[string]any
	ignore  ignoreRules
	// request is what the bundle asks of the object now.
	request lastApplied
	// live is nil if the object does not exist.
	live *unstructured.Unstructured
	last lastApplied
	// peers are the other bundles that have the object.
	peers []claim
	// owner is the bundle's record, which belongs on the object if owned is set.
	owner metav1.OwnerReference
	owned bool
	// complete means that the object has finished its job, and is left as it is.
	complete bool
	// schema is nil until a plan has asked for it.
	schema *merge.Schema
}

var errNeedsSchema = errors.New("the plan needs the object's schema")

type verb int

const (
	leave verb = iota
	create
	mergePatch
	serverSideApply
)

// step is one write, or none.
type step struct {
	verb verb
	body map[string]any
	// prepares means that the step only clears the way, and that another plan follows it.
	prepares bool
	// trial is an apply that must meet no other owner's field, or the step is not to be taken.
	trial map[string]any
	// whole is what to create in the object's place, should it have to be replaced.
	whole map[string]any
	drift *Drift

	// remember is nil if the bundle has nothing of the object afterwards. If
	// content is set, it still lacks the server's answer to that.
	remember *lastApplied
	content  map[string]any
	// refusal fails the manifest once the step is taken.
	refusal error
}

// plan decides what to do next about one object. It asks for the schema only if the
// object may need a change, so most passes do without.
func plan(s situation) (step, error) {
	switch {
	case s.live != nil && !s.owned && isOwnedBy(s.live, s.owner):
		// Letting go comes first, so that it holds even if the next write fails.
		letGo := s.keepOwnerInStep(nil)
		letGo.prepares = true
		return letGo, nil
	case s.strategy.isReadOnly():
		return step{}, nil
	case s.live == nil && s.staysGone():
		return step{remember: &s.last}, nil
	case s.complete:
		return s.keepOwnerInStep(&s.last), nil
	case s.live == nil:
		return s.planCreation()
	case s.strategy.kind == workv1.UpdateStrategyTypeCreateOnly:
		last := s.lastOfLive()
		last.UID, last.Strategy, last.Ignoring, last.Yields = string(s.live.GetUID()), s.strategy, ignoring{}, false
		return s.keepOwnerInStep(&last), nil
	}

	c := s.compare()
	if c.settled && len(c.differing) == 0 && !s.last.Yields {
		return s.keepOwnerInStep(&s.last), nil
	}
	if s.schema == nil {
		return step{}, errNeedsSchema
	}
	if conflict := s.conflictWithPeers(); conflict != nil {
		return s.yield(conflict), nil
	}
	next := step{remember: new(s.request), content: s.content, whole: s.asNew(c.effective), drift: c.drift}
	if s.strategy.isServerSide() {
		return s.planApply(next, c)
	}
	return s.planUpdate(next, c), nil
}

// contentOf leaves out finalizers where, as in OCM, they count only at creation.
func contentOf(desired *unstructured.Unstructured, s strategy) map[string]any {
	if s.isServerSide() || mapAt(desired.Object, "metadata")["finalizers"] == nil {
		return desired.Object
	}
	content := desired.DeepCopy()
	content.SetFinalizers(nil)
	return content.Object
}

// lastOfLive is empty if the memory is of an earlier object of that name.
func (s situation) lastOfLive() lastApplied {
	if s.last.UID != string(s.live.GetUID()) {
		return lastApplied{}
	}
	return s.last
}

// isRepeat reports whether the manifest is the one that was last applied.
func (s situation) isRepeat() bool { return bytes.Equal(s.request.Manifest, s.last.Manifest) }

// staysGone reports whether the object is not to be created again once it is deleted.
func (s situation) staysGone() bool { return s.complete || (s.isRepeat() && expires(s.desired)) }

func (s situation) planCreation() (step, error) {
	if s.schema == nil && (len(s.peers) > 0 || (s.strategy.isServerSide() && merge.HasNull(s.desired.Object))) {
		return step{}, errNeedsSchema
	}
	if conflict := s.conflictWithPeers(); conflict != nil {
		return s.yield(conflict), nil
	}
	next := step{verb: create, body: s.asNew(s.desired.Object), remember: new(s.request), content: s.content}
	if s.strategy.isServerSide() {
		next.verb = serverSideApply
	}
	if s.isRepeat() {
		next.drift = &Drift{Deleted: true}
	}
	return next, nil
}

// asNew returns the body that creates the object with this content, and with its owners in the same write.
func (s situation) asNew(content map[string]any) map[string]any {
	object := (&unstructured.Unstructured{Object: content}).DeepCopy()
	owners := object.GetOwnerReferences()
	if s.live != nil {
		owners = append(owners, otherRecords(s.live, s.owner)...)
		if isDefault := s.schema.Get(s.live.Object, defaultClassPath); isDefault != nil && s.schema.Get(content, defaultClassPath) == nil {
			s.schema.Set(object.Object, defaultClassPath, isDefault, nil)
		}
	}
	if s.owned {
		owners = append(owners, s.owner)
	}
	if len(owners) > 0 {
		object.SetOwnerReferences(owners)
	}
	if !s.strategy.isServerSide() {
		object.SetFinalizers(s.desired.GetFinalizers())
		return merge.WithoutNulls(object.Object)
	}
	if s.ignore.Hash != "" {
		annotate(object.Object, hashAnnotation, s.ignore.Hash)
	}
	return s.schema.WithoutVoidNulls(object.Object)
}

// merge returns the live object with the wanted content merged in three ways.
func (s situation) merge(wanted map[string]any) map[string]any {
	// Another strategy or an earlier release may have remembered what is not ours to remove.
	last := &unstructured.Unstructured{Object: decode(s.lastOfLive().Manifest)}
	dropPlaceholders(last)
	last.SetFinalizers(nil)
	last.SetOwnerReferences(nil)
	return s.schema.ThreeWay(last.Object, wanted, s.live.Object)
}

func (s situation) planUpdate(next step, c comparison) step {
	merged := (&unstructured.Unstructured{Object: s.merge(c.effective)}).DeepCopy()
	if slices.Contains(recreatedByUpdate, kindOf(s.desired)) { // Nobody asks for that, so it must lose nobody's fields.
		next.whole = s.asNew(withoutServerMetadata(merged).Object)
	}
	if s.owned && !isOwnedBy(s.live, s.owner) {
		merged.SetOwnerReferences(append(otherOwners(s.live, s.owner), s.owner))
	}
	if patch := merge.Patch(s.live.Object, merged.Object); len(patch) > 0 {
		next.verb, next.body = mergePatch, guard(patch, s.live)
	}
	return next
}

// yield leaves an object to the bundles that hold its fields. It still becomes an owner,
// so that the object outlives them.
func (s situation) yield(conflict *ConflictError) step {
	last := s.last
	if last.Yields = true; last.Manifest == nil {
		last.Strategy = s.strategy
	}
	next := s.keepOwnerInStep(&last)
	next.refusal = conflict
	return next
}

// guard makes a write fail with a conflict if the object is no longer as it was read.
func guard(body map[string]any, live *unstructured.Unstructured) map[string]any {
	object := unstructured.Unstructured{Object: body}
	object.SetUID(live.GetUID())
	object.SetResourceVersion(live.GetResourceVersion())
	return body
}

func metadataPatch(live *unstructured.Unstructured, field string, value any) map[string]any {
	return guard(map[string]any{"metadata": map[string]any{field: value}}, live)
}

func annotate(object map[string]any, key, value string) {
	if metadata := mapAt(object, "metadata"); mapAt(metadata, "annotations") == nil {
		metadata["annotations"] = map[string]any{}
	}
	mapAt(object, "metadata", "annotations")[key] = value
}
