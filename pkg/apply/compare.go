package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// comparison is how a live object stands to its manifest.
type comparison struct {
	// settled means that this very request has been applied to this very object.
	settled bool
	owners  managed.Entries
	// ignored selects what ignoreFields leaves to the cluster now.
	ignored selectors
	// accepted are the fields that differ for a good reason, and shared those that only other bundles want.
	accepted, shared []fieldpath.Path
	// effective is the manifest with the live values of all of the above.
	effective map[string]any
	// differing are the fields that need a write.
	differing []fieldpath.Path
	// drift is set if the cluster is the cause of that.
	drift *Drift
}

// compare accepts a differing field only while its manifest is as it was, and then for one
// of two reasons: the server answered our write with that value, or the field is the cluster's.
func (s situation) compare() comparison {
	last, live, content := s.lastOfLive(), s.live.Object, s.content
	c := comparison{settled: s.request.sameRequest(last), owners: managed.Read(s.live.GetManagedFields())}
	c.ignored = s.ignore.inForce(s.live, last)
	liveValue := func(path fieldpath.Path) any { return runtime.DeepCopyJSONValue(s.schema.Get(live, path)) }
	c.effective = c.ignored.leaveToCluster(s.schema, content, live, liveValue)

	differences := s.differences(c.effective, c.owners)
	var before, answer map[string]any
	if len(differences) > 0 {
		before = decode(last.Manifest)
	}
	// An answer has the cluster's values of what was ignored then, and the fields of its own API version.
	if before["apiVersion"] == content["apiVersion"] && last.Ignoring.Rules == s.ignore.Rules {
		answer = c.ignored.leaveToCluster(s.schema, last.answer(), live, liveValue)
	}
	for _, path := range differences {
		value := s.schema.Get(live, path)
		isAsBefore := before == nil || (merge.Equal(s.schema.Get(before, path), s.schema.Get(content, path)) && s.hasNull(before, path) == s.hasNull(content, path))
		owners := c.owners.Owners(path)
		isAsAnswered := answer != nil && merge.Equal(s.schema.Get(answer, path), value)
		// Even with no answer to go by: what has no owner was generated, as a Job's selector is.
		isGenerated := len(owners) == 0 && len(c.owners) > 0 && s.hasNull(content, path)
		if isAsBefore && (isAsAnswered || isGenerated || belongsToCluster(path, value, owners, before != nil)) {
			c.accepted = append(c.accepted, path)
		} else {
			c.differing = append(c.differing, path)
		}
	}

	c.shared = s.fieldsOfPeers()
	for _, path := range slices.Concat(c.accepted, c.shared) {
		s.schema.Set(c.effective, path, liveValue(path), live)
	}
	if c.settled && len(c.differing) > 0 {
		c.drift = driftAt(c.differing, c.owners)
	}
	return c
}

// hasNull tells a null, which removes a field, from a field that is left out.
func (s situation) hasNull(manifest map[string]any, path fieldpath.Path) bool {
	parent, _ := s.schema.Get(manifest, path[:len(path)-1]).(map[string]any)
	value, isThere := parent[ptr.Deref(path[len(path)-1].FieldName, "")]
	return isThere && value == nil
}

func (s situation) differences(wanted map[string]any, owners managed.Entries) []fieldpath.Path {
	if !s.strategy.isServerSide() {
		return s.schema.Differences(wanted, s.live.Object)
	}
	wanted = merge.WithoutNulls(wanted) // In an apply, a null removes nothing.
	found := s.schema.Differences(wanted, s.live.Object)
	// An apply sets some maps whole, such as a selector, and whoever adds a key takes all of it.
	for _, owner := range owners {
		if owner.Subresource != "" || owner.Manager == s.strategy.manager {
			continue
		}
		owner.Fields.Leaves().Iterate(func(path fieldpath.Path) {
			fields, _ := s.schema.Get(wanted, path).(map[string]any)
			if fields != nil && owners.IsIndivisible(path) && !owners.Applied(s.strategy.manager).Has(path) && !merge.Equal(fields, s.schema.Get(s.live.Object, path)) {
				found = append(found, path.Copy())
			}
		})
	}
	return found
}

// fieldsOfPeers returns what other bundles set and this one does not, where a write of ours could remove it.
func (s situation) fieldsOfPeers() (paths []fieldpath.Path) {
	for _, peer := range s.peers {
		if s.strategy.isServerSide() && peer.Strategy.isServerSide() && peer.Strategy.manager != s.strategy.manager {
			continue // The server keeps those apart.
		}
		for _, path := range s.schema.Differences(merge.WithoutNulls(decode(peer.Manifest)), s.content) {
			if s.schema.Get(s.content, path) == nil && s.schema.Get(s.live.Object, path) != nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func driftAt(paths []fieldpath.Path, owners managed.Entries) *Drift {
	drift := &Drift{}
	for _, path := range paths {
		drift.Fields = append(drift.Fields, path.String())
		for _, owner := range owners.Owners(path) {
			if !slices.Contains(drift.Managers, owner.Manager) {
				drift.Managers = append(drift.Managers, owner.Manager)
			}
		}
	}
	return drift
}
