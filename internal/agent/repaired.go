package agent

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// A drift's description names this many fields and managers, each in this many characters.
const (
	maxNamed     = 3
	maxNameRunes = 120
)

// repairs has the last repair of each object. It is state, not history, so that the hub learns of it after any
// outage. It outlasts a version, since one that was waiting for the outage to end arrives before any status leaves.
type repairs []lastRepair

type lastRepair struct {
	Object  workv1.ResourceIdentifier `json:"object"`
	Version int32                     `json:"version"`
	Count   int                       `json:"count"`
	Time    time.Time                 `json:"time"`
	Message string                    `json:"message"`
}

// of keeps the repairs of the objects that a pass still has. One that could not start, or name them all, says nothing.
func (r repairs) of(outcomes []apply.Outcome) repairs {
	if len(outcomes) == 0 || slices.ContainsFunc(outcomes, func(o apply.Outcome) bool { return o.Meta.Resource == "" }) {
		return r
	}
	return slices.DeleteFunc(r, func(last lastRepair) bool {
		return !slices.ContainsFunc(outcomes, func(o apply.Outcome) bool { return resourcemeta.Identify(o.Meta) == last.Object })
	})
}

func (r repairs) indexOf(m workv1.ManifestResourceMeta) int {
	return slices.IndexFunc(r, func(last lastRepair) bool { return last.Object == resourcemeta.Identify(m) })
}

// add only counts a repair of a contested object, so that a fight makes one status and not one a round.
func (r *repairs) add(outcome apply.Outcome, version int32, isContested bool, now time.Time) {
	i := r.indexOf(outcome.Meta)
	if i < 0 {
		i, *r = len(*r), append(*r, lastRepair{Object: resourcemeta.Identify(outcome.Meta)})
	}
	last := &(*r)[i]
	if last.Count++; !isContested || last.Message == "" {
		last.Version, last.Time, last.Message = version, now.Truncate(time.Second), fmt.Sprintf("%s (repair %d)", describeDrift(*outcome.Drift), last.Count)
	}
}

// show adds the conditions to a status. One that a rule has set under the same type stays.
func (r repairs) show(status workv1.ManifestWorkStatus) {
	for i, m := range status.ResourceStatus.Manifests {
		if j := r.indexOf(m.ResourceMeta); j >= 0 && meta.FindStatusCondition(m.Conditions, bundle.ConditionRepaired) == nil {
			m := &status.ResourceStatus.Manifests[i]
			m.Conditions = append(m.Conditions, metav1.Condition{
				Type: bundle.ConditionRepaired, Status: metav1.ConditionTrue, Reason: "DriftRepaired", Message: r[j].Message,
				ObservedGeneration: int64(r[j].Version), LastTransitionTime: metav1.NewTime(r[j].Time),
			})
		}
	}
}

func putRepairs(tx *stateTx, k key, r repairs) error {
	if len(r) == 0 {
		return tx.delete(repairsBucket, k)
	}
	return tx.put(repairsBucket, k, r)
}

func describeDrift(drift apply.Drift) string {
	who := "something"
	if len(drift.Managers) > 0 {
		who = "manager " + nameSome("%.*q", drift.Managers)
	}
	switch {
	case drift.Deleted:
		return who + " deleted the object"
	case len(drift.Fields) == 0:
		return who + " replaced the object or removed its owner"
	}
	return who + " changed " + nameSome("%.*s", drift.Fields)
}

func nameSome(format string, names []string) string {
	var named []string
	for _, name := range names[:min(len(names), maxNamed)] {
		named = append(named, fmt.Sprintf(format, maxNameRunes, name))
	}
	if more := len(names) - maxNamed; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(named, ", "), more)
	}
	return strings.Join(named, ", ")
}
