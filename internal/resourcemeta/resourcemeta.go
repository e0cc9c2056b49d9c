// Package resourcemeta names the object that an entry of a status is about.
package resourcemeta

import (
	"fmt"
	"path"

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
