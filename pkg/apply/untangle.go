package apply

import (
	"regexp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// exclusiveRule has the server's ways to say that a field excludes one beside it.
var exclusiveRule = regexp.MustCompile(`may not specify more than 1|may not be specified when|may not have more than one field|only allowed for`)

// untangle returns a patch, or nil, for a write that was refused because the manifest makes
// one choice and the live object has another, as a probe by exec in place of one by httpGet.
// Neither a merge nor an apply removes the other choice, since the manifest never had it.
func (s situation) untangle(refusal error) map[string]any {
	causes := causesOf(refusal)
	if s.strategy.kind != workv1.UpdateStrategyTypeUpdate && !s.strategy.force {
		return s.withoutRollingUpdate(causes)
	}
	// The merge alone puts back an item whose key was edited, which an apply would repeat.
	isTangled := s.strategy.force && slices.ContainsFunc(causes, func(c metav1.StatusCause) bool { return c.Type == metav1.CauseTypeFieldValueDuplicate })
	wanted := s.compare().effective
	merged := runtime.DeepCopyJSON(s.merge(wanted))
	for _, cause := range causes {
		path := s.schema.LocateField(merged, cause.Field)
		if len(path) < 2 || !exclusiveRule.MatchString(cause.Message) {
			continue
		}
		if choice, isMap := s.schema.Get(wanted, path[:len(path)-1]).(map[string]any); isMap {
			s.schema.Set(merged, path[:len(path)-1], merge.WithoutNulls(choice), nil)
			isTangled = true
		}
	}
	if patch := merge.Patch(s.live.Object, merged); isTangled && len(patch) > 0 {
		return patch
	}
	return nil
}

// withoutRollingUpdate needs no force, since it is the server that filled in those settings.
func (s situation) withoutRollingUpdate(causes []metav1.StatusCause) map[string]any {
	for _, field := range []string{"strategy", "updateStrategy"} {
		wanted := mapAt(s.desired.Object, "spec", field)
		if kindOf(s.desired).Group == "apps" && len(causes) == 1 && causes[0].Field == "spec."+field+".rollingUpdate" &&
			wanted["type"] != nil && wanted["rollingUpdate"] == nil && mapAt(s.live.Object, "spec", field)["type"] == "RollingUpdate" {
			return map[string]any{"spec": map[string]any{field: map[string]any{"type": wanted["type"], "rollingUpdate": nil}}}
		}
	}
	return nil
}
