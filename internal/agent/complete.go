package agent

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/statussync"
)

// sparingComplete has the engine ask before each write, so that the answer is about the very
// state that it has read, even if no status has seen that.
func (a *Agent) sparingComplete(t *tracker, memory apply.Memory) apply.Memory {
	return memory.WithComplete(func(m workv1.ManifestResourceMeta, live *unstructured.Unstructured) bool {
		if !bundle.CanComplete(bundle.ConfigFor(t.spec.Work, resourcemeta.Identify(m))) {
			return false
		}
		ref, _ := apply.Outcome{Meta: m}.Ref()
		object := statussync.Object{Meta: m, Live: live}
		if live == nil {
			object.Reading = &statussync.Reading{Health: statussync.Health{Status: statussync.NotFound}, Last: a.watcher.Last(ref)}
		}
		return meta.IsStatusConditionTrue(statussync.Build(a.statusInput(t, object)).Conditions, workv1.WorkComplete)
	})
}

// storeFinished writes whether or not there is a broker, or a restart could run a Job again.
// It reports whether an object that was left alone is due for a pass.
func (a *Agent) storeFinished(k key, t *tracker, next statussync.Finished) (resumes bool) {
	if equality.Semantic.DeepEqual(t.finished, next) {
		return false
	}
	before, after := t.finished.Complete(), next.Complete()
	t.finished = next
	if err := a.state.update(func(tx *stateTx) error { return putFinished(tx, k, next) }); err != nil {
		a.Logger.Error("cannot store what has finished; trying again", "bundle", t.spec.NameOrID(), "error", err)
		t.retry()
	} else if len(after) > len(before) {
		a.Logger.Info("objects complete", "bundle", t.spec.NameOrID(), "version", t.spec.Version, "count", len(after))
	}
	return slices.ContainsFunc(before, func(id workv1.ResourceIdentifier) bool { return !slices.Contains(after, id) })
}

func putFinished(tx *stateTx, k key, finished statussync.Finished) error {
	if len(finished) == 0 {
		return tx.delete(finishedBucket, k)
	}
	return tx.put(finishedBucket, k, finished)
}
