package redact

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// quoting finds where a message about a Secret may begin to quote it: in the API server's refusals, and in a rule's verdict on one that failed to apply.
var quoting = regexp.MustCompile(`(?:[dD]ata|patch)\S*: Invalid value: |, got |\{|The object as it stands: `)

// IsOfSecret reports whether a part of a status is about a Secret.
func IsOfSecret(m workv1.ManifestCondition) bool {
	return m.ResourceMeta.Kind == "Secret" || m.ResourceMeta.Resource == "secrets"
}

// quoteIn returns the part of a message about a Secret that may hold its values.
func quoteIn(c metav1.Condition) string {
	if bundle.IsFromRule(c) {
		return c.Message
	} else if at := quoting.FindStringIndex(c.Message); at != nil && c.Status != metav1.ConditionTrue {
		return c.Message[at[1]:]
	}
	return ""
}

// holdsSecret is true of feedback from an object that has a Secret inside it.
func holdsSecret(v workv1.FeedbackValue) bool {
	return v.Value.JsonRaw != nil && MayHoldSecret([]byte(*v.Value.JsonRaw))
}

// mayTell reports whether there is anything to redact. Rules get a Secret's data only if the agent lets them, which a status does not show.
func mayTell(m workv1.ManifestCondition) bool {
	if !IsOfSecret(m) {
		return slices.ContainsFunc(m.StatusFeedbacks.Values, holdsSecret)
	}
	return len(m.StatusFeedbacks.Values) > 0 || slices.ContainsFunc(m.Conditions, func(c metav1.Condition) bool { return quoteIn(c) != "" })
}

// Tells reports whether a status may hold values of a Secret. It allocates nothing for most.
func Tells(status workv1.ManifestWorkStatus) bool {
	return slices.ContainsFunc(status.ResourceStatus.Manifests, mayTell)
}

// Status redacts what feedback and messages tell of Secrets. It changes only a copy.
func (r *Redactor) Status(status workv1.ManifestWorkStatus) workv1.ManifestWorkStatus {
	if r == nil || !Tells(status) {
		return status
	}
	status = *status.DeepCopy()
	for _, m := range status.ResourceStatus.Manifests {
		if IsOfSecret(m) && r.picks != nil && !r.picks(newName(m.ResourceMeta.Namespace, m.ResourceMeta.Name)) {
			continue
		}
		for i, feedback := range m.StatusFeedbacks.Values {
			if IsOfSecret(m) {
				text, _ := json.Marshal(feedback.Value) // It has only texts and numbers.
				m.StatusFeedbacks.Values[i].Value = workv1.FieldValue{Type: workv1.String, String: new(r.token(text))}
			} else if holdsSecret(feedback) {
				*feedback.Value.JsonRaw = string(r.JSON([]byte(*feedback.Value.JsonRaw)))
			}
		}
		for i := 0; IsOfSecret(m) && i < len(m.Conditions); i++ {
			r.message(&m.Conditions[i], status.Conditions)
		}
	}
	return status
}

// message also redacts the bundle's own conditions. They end with a manifest's message, which may be cut short there.
func (r *Redactor) message(c *metav1.Condition, ofBundle []metav1.Condition) {
	quote := quoteIn(*c)
	if quote == "" {
		return
	}
	const startBytes = 16
	start := c.Message[:min(len(c.Message), startBytes)]
	c.Message = strings.TrimSuffix(c.Message, quote) + r.token([]byte(quote))
	for i, summary := range ofBundle {
		if before, _, repeats := strings.Cut(summary.Message, start); repeats && summary.Type == c.Type {
			ofBundle[i].Message = before + c.Message
		}
	}
}
