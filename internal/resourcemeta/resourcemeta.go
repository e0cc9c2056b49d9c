// Package resourcemeta puts an entry of a status into words: its object and its values.
package resourcemeta

import (
	"fmt"
	"path"
	"strconv"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Identify returns the name that rules match.
func Identify(m workv1.ManifestResourceMeta) workv1.ResourceIdentifier {
	return workv1.ResourceIdentifier{Group: m.Group, Resource: m.Resource, Namespace: m.Namespace, Name: m.Name}
}

// Title returns the name for people. The CLI looks for it in the agent's messages, so both take it from here.
func Title(m workv1.ManifestResourceMeta) string {
	if m.Kind == "" {
		return fmt.Sprintf("manifests[%d]", m.Ordinal)
	}
	return m.Kind + " " + path.Join(m.Namespace, m.Name)
}

// Feedback returns an entry's values in one line.
func Feedback(values []workv1.FeedbackValue) string {
	pairs := make([]string, len(values))
	for i, v := range values {
		var text string
		switch value := v.Value; {
		case value.Integer != nil:
			text = strconv.FormatInt(*value.Integer, 10)
		case value.Boolean != nil:
			text = strconv.FormatBool(*value.Boolean)
		case value.String != nil:
			text = strconv.Quote(*value.String)
		case value.JsonRaw != nil:
			text = *value.JsonRaw
		}
		pairs[i] = v.Name + "=" + text
	}
	return strings.Join(pairs, " ")
}
