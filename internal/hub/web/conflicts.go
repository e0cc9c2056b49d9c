package web

import (
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

const shownConflicts = 20

// conflict is someone else's claim on an object. It has an Owner with Fields, or else a Message.
type conflict struct {
	Kind, Name     string
	Owner, Message string
	Fields         []string
}

var (
	// ownedFields is how our agent words a conflict. OCM's passes on the API server's words.
	ownedFields = regexp.MustCompile(`conflict with ([^;]+?) over ([^;]+)`)
	anyConflict = regexp.MustCompile(`conflicts? with `)
)

func conflictsOf(objects []*object) some[conflict] {
	var all []conflict
	for _, o := range objects {
		if c := meta.FindStatusCondition(o.status.Conditions, bundle.ConditionContested); c != nil && c.Status == metav1.ConditionTrue {
			all = append(all, conflict{Kind: o.Kind, Name: o.Name, Message: c.Message})
		}
		applied := meta.FindStatusCondition(o.status.Conditions, workv1.ManifestApplied)
		if o.Applied != string(metav1.ConditionFalse) || !anyConflict.MatchString(applied.Message) {
			continue
		}
		claims := ownedFields.FindAllStringSubmatch(applied.Message, -1)
		if len(claims) == 0 {
			all = append(all, conflict{Kind: o.Kind, Name: o.Name, Message: applied.Message})
		}
		for _, claim := range claims {
			all = append(all, conflict{Kind: o.Kind, Name: o.Name, Owner: claim[1], Fields: strings.Split(claim[2], ", ")})
		}
	}
	return firstOf(all, shownConflicts)
}
