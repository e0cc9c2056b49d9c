package cli

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/resourcemeta"
	"github.com/spokewire/spokewire/internal/standing"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// describe prints what "hub get" shows of one bundle below its row: the tree of its objects, their values, and what is wrong.
func describe(w io.Writer, work *workv1.ManifestWork) error {
	objects := [][]string{{"OBJECT", "APPLIED", "AVAILABLE", "HEALTH", "MESSAGE"}}
	values := [][]string{{"OBJECT", "FEEDBACK"}}
	ruled := [][]string{{"OBJECT", "CONDITION", "STATUS", "MESSAGE"}}
	for _, m := range work.Status.ResourceStatus.Manifests {
		objects = append(objects, objectRows(work, m)...)
		if len(m.StatusFeedbacks.Values) > 0 {
			values = append(values, []string{resourcemeta.Title(m.ResourceMeta), resourcemeta.Feedback(m.StatusFeedbacks.Values)})
		}
		for _, c := range m.Conditions {
			if bundle.IsFromRule(c) {
				ruled = append(ruled, []string{resourcemeta.Title(m.ResourceMeta), c.Type, objectState(work, m, c.Type), c.Message})
			}
		}
	}
	if err := printTables(w, objects, values, ruled); err != nil {
		return err
	}
	for i, note := range notesOn(work) {
		if i == 0 {
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w, printable.Line(note))
	}
	return nil
}

// currentOn takes a condition without a version as current: OCM gives one only to an object's Applied.
func currentOn(work *workv1.ManifestWork, m workv1.ManifestCondition, conditionType string) *metav1.Condition {
	if c := meta.FindStatusCondition(m.Conditions, conditionType); c != nil && cmp.Or(c.ObservedGeneration, work.Generation) == work.Generation {
		return c
	}
	return nil
}

func objectState(work *workv1.ManifestWork, m workv1.ManifestCondition, conditionType string) string {
	if c := currentOn(work, m, conditionType); c != nil {
		return string(c.Status)
	}
	return standing.Pending
}

// causeBeneath is the end of a message that repeats a row of the tree.
var causeBeneath = regexp.MustCompile(`(?s); (Pod|ReplicaSet) \S+: .*`)

func objectRows(work *workv1.ManifestWork, m workv1.ManifestCondition) [][]string {
	row := func(health, message string) []string {
		return []string{resourcemeta.Title(m.ResourceMeta), objectState(work, m, workv1.ManifestApplied), objectState(work, m, workv1.ManifestAvailable), health, message}
	}
	health := currentOn(work, m, bundle.ConditionHealthy)
	if health == nil && meta.FindStatusCondition(m.Conditions, bundle.ConditionHealthy) != nil {
		return [][]string{row(standing.Pending, "")}
	} else if health == nil {
		return [][]string{row(standing.None, "")}
	}
	tree, _ := bundle.TreeOf(m) // The notes have the error.
	message := health.Message
	if len(tree.Objects) > 0 && !bundle.IsFromRule(*health) {
		message = causeBeneath.ReplaceAllString(message, "")
	}
	return append([][]string{row(bundle.HealthOf(*health), message)}, treeRows(tree, "")...)
}

func treeRows(tree bundle.Tree, indent string) (rows [][]string) {
	for i, o := range tree.Objects {
		branch, below := "├─ ", "│  "
		if i == len(tree.Objects)-1 && tree.Omitted == 0 {
			branch, below = "└─ ", "   "
		}
		rows = append(rows, []string{indent + branch + o.Kind + " " + o.Name, "", "", o.Status, o.Message})
		rows = append(rows, treeRows(o.Tree, indent+below)...)
	}
	if tree.Omitted > 0 {
		rows = append(rows, []string{fmt.Sprintf("%s└─ %d more", indent, tree.Omitted), "", "", "", ""})
	}
	return rows
}

// notesOn returns what is wrong, the bundle's own obstacle first, and last its set.
func notesOn(work *workv1.ManifestWork) (notes []string) {
	overall := obstacle(work, healthy)
	for _, m := range work.Status.ResourceStatus.Manifests {
		subject := resourcemeta.Title(m.ResourceMeta) + ": "
		for _, c := range m.Conditions {
			if !isFault(c) {
				continue
			}
			notes = append(notes, fmt.Sprintf("%s%s is %s: %s", subject, c.Type, c.Status, cmp.Or(c.Message, c.Reason)))
			if strings.HasPrefix(overall, c.Type) && strings.Contains(overall, subject) { // It only repeats this note.
				overall = ""
			}
		}
		if _, err := bundle.TreeOf(m); err != nil {
			notes = append(notes, subject+err.Error())
		}
	}
	if overall != "" {
		notes = slices.Insert(notes, 0, overall)
	}
	if set := work.Labels[v1alpha1.SetLabel]; set != "" {
		notes = append(notes, fmt.Sprintf(`It belongs to the set %s; see "hub rollout status %[1]s".`, set))
	}
	return notes
}

// isFault leaves out what the tables show in full.
func isFault(c metav1.Condition) bool {
	switch {
	case bundle.IsFromRule(c), c.Type == bundle.ConditionHealthy:
		return false
	case c.Type == workv1.ManifestAvailable && (c.Status == metav1.ConditionFalse || c.Reason == v1alpha1.ReasonWithdrawn):
		return false
	case c.Type == bundle.ConditionContested, c.Type == bundle.ConditionHeldBack:
		return c.Status == metav1.ConditionTrue
	}
	return c.Status != metav1.ConditionTrue
}
