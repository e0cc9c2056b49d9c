package sim

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// ledger is the operator of one site. It notes what was asked for, and holds the spoke to it.
type ledger struct {
	site *site
	// strict is off for OCM's agent, which keeps no promise but to converge.
	strict bool
	// wanted is the last edit of each bundle that the hub has taken, and goes back with a restore. It is nil after a delete.
	wanted map[string]*content
	// orphaned has the objects of each bundle that the last version to name them has orphaned.
	orphaned map[string][]string
	issued   map[issue]promise
	// deletes has no digests: a restored hub repeats a delete that it has only heard of.
	deletes map[issue]bool
	highest map[string]int32
	// unprotected has the bundles whose orphans are no longer promised anything.
	unprotected map[string]bool
}

type issue struct {
	name    string
	version int32
	digest  string
}

// promise is what went with a version.
type promise struct {
	restores int
	orphaned []string
}

func newLedger(s *site, strict bool) *ledger {
	return &ledger{
		site: s, strict: strict, wanted: map[string]*content{}, orphaned: map[string][]string{}, issued: map[issue]promise{},
		deletes: map[issue]bool{}, highest: map[string]int32{}, unprotected: map[string]bool{},
	}
}

func (l *ledger) get(name string) *workv1.ManifestWork {
	w := l.site.world
	work, _ := w.store.GetBundle(w.t.Context(), l.site.name, name)
	return work
}

// put reports whether the hub took the edit.
func (l *ledger) put(name string, c content) bool {
	w := l.site.world
	write := w.store.UpdateBundle
	if l.get(name) == nil {
		write = w.store.CreateBundle
	}
	work, err := write(w.t.Context(), admin, &workv1.ManifestWork{ObjectMeta: metav1.ObjectMeta{Namespace: l.site.name, Name: name}, Spec: c.work()})
	if err == nil {
		l.wanted[name] = &c
		l.orphaned[name] = append(slices.DeleteFunc(slices.Clone(l.orphaned[name]), func(o string) bool { return c.objects[o] != 0 }), c.orphans...)
		l.issue(work, fmt.Sprint("put ", c))
	}
	return err == nil
}

func (l *ledger) delete(name string) {
	w := l.site.world
	if work, err := w.store.DeleteBundle(w.t.Context(), admin, l.site.name, name, store.Preconditions{}); err == nil {
		l.wanted[name] = nil
		l.issue(work, "delete")
	}
}

// resolve overrules a bundle, or deletes it if the hub has no live version of it.
func (l *ledger) resolve(name string) {
	w := l.site.world
	if work, err := w.store.Overrule(w.t.Context(), admin, l.site.name, name, store.Preconditions{}); err == nil {
		l.issue(work, "overrule")
	} else if isDiverged(l.get(name)) {
		l.delete(name)
	}
}

func isDiverged(work *workv1.ManifestWork) bool {
	return work != nil && meta.IsStatusConditionTrue(work.Status.Conditions, v1alpha1.BundleDiverged)
}

func (l *ledger) issue(work *workv1.ManifestWork, what string) {
	w := l.site.world
	w.note("%s/%s v%d: %s", l.site.name, work.Name, work.Generation, what)
	bundles, err := w.store.ClusterBundles(w.t.Context(), l.site.name)
	require.NoError(w.t, err)
	b := bundles[slices.IndexFunc(bundles, func(b *store.Bundle) bool { return b.Name == work.Name })]
	for _, r := range b.Earlier { // An overrule gives them new numbers.
		if _, known := l.issued[issue{work.Name, r.Version, r.Digest}]; !known {
			l.issued[issue{work.Name, r.Version, r.Digest}] = promise{restores: w.restores}
		}
	}
	r := b.Current
	l.issued[issue{work.Name, r.Version, r.Digest}] = promise{w.restores, l.orphaned[work.Name]}
	if r.Delete {
		l.deletes[issue{name: work.Name, version: r.Version}] = true
	}
}

// restored forgets the orphans: what the lost versions did to them is unknown to the hub.
func (l *ledger) restored(wanted map[string]*content) {
	l.wanted, l.orphaned = maps.Clone(wanted), map[string][]string{}
}

// stateLost takes the tombstones with it. A late spec may then bring a bundle back, until the hub has repeated the delete.
func (l *ledger) stateLost() {
	for name := range l.highest {
		if l.site.spoke.records[name] == nil {
			l.highest[name], l.unprotected[name] = 0, true
		}
	}
}

func (l *ledger) acting(spec bundle.Spec) {
	w := l.site.world
	if spec.Version != l.highest[spec.Name] {
		w.note("%s/%s v%d: acted on (delete: %t)", l.site.name, spec.Name, spec.Version, spec.IsDelete())
	}
	p, issued := l.issued[issue{spec.Name, spec.Version, spec.Digest()}]
	switch {
	case spec.IsDelete() && !l.deletes[issue{name: spec.Name, version: spec.Version}]:
		w.violate("%s/%s goes without a delete event", l.site.name, spec.Name)
	case !spec.IsDelete() && !issued && !l.deletes[issue{name: spec.Name, version: spec.Version + 1}]: // A repeated delete may first orphan.
		w.violate("%s/%s gets version %d, which no one has asked for", l.site.name, spec.Name, spec.Version)
	case l.strict && spec.Version < l.highest[spec.Name] && l.site.spoke.records[spec.Name] == nil && !spec.IsDelete():
		w.violate("%s/%s has come back at version %d after its delete at %d", l.site.name, spec.Name, spec.Version, l.highest[spec.Name])
	case l.strict && spec.Version < l.highest[spec.Name]:
		w.violate("%s/%s falls from version %d to %d", l.site.name, spec.Name, l.highest[spec.Name], spec.Version)
	case issued && p.restores < w.restores && spec.Version > l.highest[spec.Name]:
		l.unprotected[spec.Name] = true // A version from before a restore has cut in.
	}
	l.highest[spec.Name] = spec.Version
}

func (l *ledger) removing(spec bundle.Spec, object string) {
	w := l.site.world
	if p := l.issued[issue{spec.Name, spec.Version, spec.Digest()}]; l.strict && !l.unprotected[spec.Name] && p.restores == w.restores && slices.Contains(p.orphaned, object) {
		w.violate("%s/%s v%d deletes the orphan %s", l.site.name, spec.Name, spec.Version, object)
	}
}

// gap says how the spoke differs from what the operator wants and the hub shows, or "". A bundle that shows as diverged has no gap.
func (l *ledger) gap() (gap string, diverged []string) {
	w := l.site.world
	listed, _, err := w.store.List(w.t.Context(), store.Query{Kind: store.Bundles, Namespace: l.site.name})
	require.NoError(w.t, err)
	shown := map[string]*workv1.ManifestWork{}
	names := slices.AppendSeq(slices.Collect(maps.Keys(l.wanted)), maps.Keys(l.site.spoke.records))
	for _, o := range listed {
		shown[o.GetName()], names = o.(*workv1.ManifestWork), append(names, o.GetName())
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		work, r, want := shown[name], l.site.spoke.records[name], l.wanted[name]
		switch {
		case isDiverged(work):
			diverged = append(diverged, name)
		case want == nil && (work != nil || r != nil):
			gap += fmt.Sprintf("%s is deleted; the hub has it: %t, the spoke: %t. ", name, work != nil, r != nil)
		case want == nil:
		case work == nil || r == nil || !maps.Equal(r.objects, want.objects):
			gap += fmt.Sprintf("the edit %v of %s is dropped in silence; the spoke has %v. ", *want, name, r)
		case !shows(work, workv1.WorkAvailable, strconv.Itoa(r.health)):
			gap += fmt.Sprintf("%s has health %d at version %d; the hub shows %v at %d. ", name, r.health, r.header.Version, work.Status.Conditions, work.Generation)
		}
	}
	summary, err := w.store.Summary(w.t.Context(), l.site.name)
	require.NoError(w.t, err)
	if summary.Behind != 0 || summary.Bundles != len(listed) || summary.Diverged != len(diverged) {
		gap += fmt.Sprintf("the summary is %+v. ", summary)
	}
	return gap, diverged
}

func shows(work *workv1.ManifestWork, conditionType, message string) bool {
	c := meta.FindStatusCondition(work.Status.Conditions, conditionType)
	return c != nil && c.Status == metav1.ConditionTrue && c.Message == message && c.ObservedGeneration == work.Generation
}
