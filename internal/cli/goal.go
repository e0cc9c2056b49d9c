package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/process"
	"github.com/spokewire/spokewire/internal/standing"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// goal is the condition that a wait is for. As a flag, it is one that follows an apply.
type goal string

const (
	healthy   goal = bundle.ConditionHealthy
	available goal = goal(workv1.WorkAvailable)
	deleted   goal = bundle.ConditionDeleted
)

const goalFlag = "wait-for"

func (g *goal) register(flags *pflag.FlagSet) {
	*g = healthy
	flags.Var(g, goalFlag, "the `state` that ends --wait: healthy, or available once the objects exist")
	process.Suggest(flags, goalFlag, "healthy", "available")
}

func (g *goal) String() string { return strings.ToLower(string(*g)) }
func (g *goal) Type() string   { return "state" }

func (g *goal) Set(value string) error {
	for _, known := range []goal{healthy, available} {
		if strings.EqualFold(value, string(known)) {
			*g = known
			return nil
		}
	}
	return errors.New("use healthy or available")
}

// reachable is the goal that a bundle's agent can report.
func (g goal) reachable(work *workv1.ManifestWork) goal {
	if g == healthy && lacksHealth(work) {
		return available
	}
	return g
}

func (g goal) words() string {
	if g == deleted {
		return g.String()
	}
	return "applied and " + g.String()
}

// lacksHealth is true of a bundle whose agent is OCM's, or an older one.
func lacksHealth(work *workv1.ManifestWork) bool {
	applied := standing.Current(work, workv1.WorkApplied)
	return applied != nil && applied.Status == metav1.ConditionTrue && standing.Current(work, bundle.ConditionHealthy) == nil
}

// pending says what is missing, or "" once nothing is. Now is nil if the bundle is gone.
func (g goal) pending(wanted, now *workv1.ManifestWork) (string, error) {
	switch {
	case g == deleted && now == nil:
		return "", nil
	case now != nil && divergence(now) != nil:
		return "", errors.New(obstacle(now, g)) // Only a person ends that.
	case g == deleted:
	case now == nil || now.DeletionTimestamp != nil:
		return "", errors.New("it was deleted meanwhile")
	case now.Generation != wanted.Generation:
		return "", fmt.Errorf("version %d has replaced version %d", now.Generation, wanted.Generation)
	}
	return obstacle(now, g), nil
}

func divergence(work *workv1.ManifestWork) *metav1.Condition {
	return standing.Current(work, v1alpha1.BundleDiverged)
}

// askOfAgent ends an obstacle when nothing else explains a silence.
const askOfAgent = "is its agent connected?"

// obstacle says what keeps a bundle from reaching a goal at its version or, if it is being deleted, from being gone.
func obstacle(work *workv1.ManifestWork, g goal) string {
	wanted := []string{workv1.WorkApplied, workv1.WorkAvailable}
	silence := askOfAgent
	offline := standing.Current(work, v1alpha1.BundleClusterOffline)
	if offline != nil {
		silence = offline.Message
	}
	switch {
	case divergence(work) != nil:
		return fmt.Sprintf(`it has diverged: %s; see "hub resolve --help"`, divergence(work).Message)
	case work.DeletionTimestamp != nil:
		if c := standing.Current(work, workv1.WorkDeleting); c != nil && offline == nil {
			return "deleting: " + c.Message
		} else if c := standing.Current(work, workv1.WorkApplied); c != nil && c.Status == metav1.ConditionFalse && offline == nil {
			return "the delete is held up: " + c.Message
		}
		wanted = []string{bundle.ConditionDeleted}
	case g == available || lacksHealth(work):
	case ruleMayDenyAvailable(work):
		wanted = []string{workv1.WorkApplied, bundle.ConditionHealthy, workv1.WorkAvailable}
	default: // Health covers existence, but for what has finished and was removed.
		wanted = []string{workv1.WorkApplied, bundle.ConditionHealthy}
	}
	for _, conditionType := range wanted {
		if c := standing.Current(work, conditionType); c == nil {
			return fmt.Sprintf("no word from cluster %s on version %d; %s", work.Namespace, work.Generation, silence)
		} else if c.Status != metav1.ConditionTrue {
			return fmt.Sprintf("%s is %s: %s", c.Type, c.Status, c.Message)
		}
	}
	return ""
}

// ruleMayDenyAvailable is also true of a status that was too large to be sent with its manifests.
func ruleMayDenyAvailable(work *workv1.ManifestWork) bool {
	for _, m := range work.Status.ResourceStatus.Manifests {
		if c := meta.FindStatusCondition(m.Conditions, workv1.ManifestAvailable); c != nil && bundle.IsFromRule(*c) && c.Status != metav1.ConditionTrue {
			return true
		}
	}
	return len(work.Status.ResourceStatus.Manifests) == 0
}
