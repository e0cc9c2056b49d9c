package web

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const manifestLines, detailedFeedback = 2000, 200

// objectDetail is one object with its manifest. Object is nil if the version has none of that key.
type objectDetail struct {
	Key        string
	Object     *object
	Conditions some[metav1.Condition]
	Manifest   some[string]
}

func (d *Dashboard) objectDetail(sight store.Sight, key string) (*objectDetail, error) {
	objects, err := objectsOf(sight)
	i := slices.IndexFunc(objects, func(o *object) bool { return o.Key == key })
	if i < 0 {
		return &objectDetail{Key: key}, err
	}
	o := objects[i]
	o.detail(detailedFeedback)
	conditions := slices.DeleteFunc(slices.Clone(o.status.Conditions), func(c metav1.Condition) bool { return c.Type == bundle.ConditionTree && !isNote(c) })
	text, err := yaml.JSONToYAML(d.redactor.JSON(o.manifest))
	return &objectDetail{key, o, firstOf(conditions, shownConditions), firstOf(linesOf(string(text)), manifestLines)}, err
}

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
