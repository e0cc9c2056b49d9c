package redact

import (
	"encoding/json"
	"slices"
	"strings"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

func isOfSecret(m workv1.ManifestCondition) bool {
	return m.ResourceMeta.Kind == "Secret" || m.ResourceMeta.Resource == "secrets"
}

// tellsOfSecret reports whether rules have read a Secret. They get its data only if the agent lets them, which a status does not show.
func tellsOfSecret(m workv1.ManifestCondition) bool {
	return isOfSecret(m) && (len(m.StatusFeedbacks.Values) > 0 || slices.ContainsFunc(m.Conditions, bundle.IsFromRule))
}

// Status redacts what rules have read of Secrets: feedback, and the messages of conditions. It changes only a copy.
func (r *Redactor) Status(status workv1.ManifestWorkStatus) workv1.ManifestWorkStatus {
	if r == nil || !slices.ContainsFunc(status.ResourceStatus.Manifests, tellsOfSecret) {
		return status
	}
	status = *status.DeepCopy()
	for _, m := range status.ResourceStatus.Manifests {
		if !isOfSecret(m) {
			continue
		}
		for i, feedback := range m.StatusFeedbacks.Values {
			text, _ := json.Marshal(feedback.Value) // It has only texts and numbers.
			m.StatusFeedbacks.Values[i].Value = workv1.FieldValue{Type: workv1.String, String: new(r.token(text))}
		}
		for i, c := range m.Conditions {
			if !bundle.IsFromRule(c) || c.Message == "" {
				continue
			}
			m.Conditions[i].Message = r.token([]byte(c.Message))
			for j, summary := range status.Conditions { // The bundle's own quotes it.
				if summary.Type == c.Type {
					status.Conditions[j].Message = strings.ReplaceAll(summary.Message, c.Message, m.Conditions[i].Message)
				}
			}
		}
	}
	return status
}
