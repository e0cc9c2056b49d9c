package api

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/redact"
)

// concealer takes the data of Secrets out of what a viewer is sent. Its zero value leaves everything as it is.
type concealer struct{ redactor *redact.Redactor }

// object changes o, which is the caller's own, but none of the slices and maps that it may share with the store.
func (v concealer) object(o object) object {
	if v.redactor == nil {
		return o
	}
	// Any value may be a Secret's: under an earlier template, or under the next.
	every := func(string) bool { return true }
	switch o := o.(type) {
	case *workv1.ManifestWork:
		o.Status = v.status(o.Status)
	case *v1alpha1.Cluster:
		o.Spec.Values = v.redactor.Values(o.Spec.Values, every)
	case *v1alpha1.BundleSet: // The messages in its status are redacted before they are stored.
		o.Spec.Template.Defaults = v.redactor.Values(o.Spec.Template.Defaults, every)
	}
	manifests := slices.Clone(*manifestsOf(o))
	for i := range manifests {
		manifests[i].Raw = v.redactor.JSON(manifests[i].Raw)
	}
	*manifestsOf(o) = manifests
	o.SetAnnotations(v.annotations(o.GetAnnotations()))
	return o
}

// annotations has a token for each that may be a copy of its object. kubectl's is left out, since kubectl would try to parse the token.
func (v concealer) annotations(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	if delete(annotations, corev1.LastAppliedConfigAnnotation); len(annotations) == 0 {
		return nil
	}
	// They are judged as those of an object with a Secret in it, which a table's row or a cluster would not show.
	holder, _ := json.Marshal(map[string]any{ // Texts cannot fail.
		"metadata": map[string]any{"annotations": annotations},
		"spec":     json.RawMessage(`{"kind": "Secret", "metadata": {}}`),
	})
	var redacted metav1.PartialObjectMetadata
	if json.Unmarshal(v.redactor.JSON(holder), &redacted) != nil {
		return nil
	}
	return redacted.Annotations
}

// lastWord finds the agent's message in a condition that the hub has withdrawn.
var lastWord = regexp.MustCompile(`(?s)(; it was \w*): .*`)

// status also cuts the agent's words from withdrawn conditions. Those have lost the reason by which a rule's message is known.
func (v concealer) status(status workv1.ManifestWorkStatus) workv1.ManifestWorkStatus {
	status = *status.DeepCopy()
	cut := func(conditions []metav1.Condition) {
		for i, c := range conditions {
			if c.Reason == v1alpha1.ReasonWithdrawn {
				conditions[i].Message = lastWord.ReplaceAllString(c.Message, "$1")
			}
		}
	}
	for _, m := range status.ResourceStatus.Manifests {
		if redact.IsOfSecret(m) {
			cut(m.Conditions)
			cut(status.Conditions)
		}
	}
	return v.redactor.Status(status)
}

// eventData is for the hub's own events in an export. It conceals annotations, and drops hashes: that
// of a status has no key, and so would confirm a guess at its feedback.
func (v concealer) eventData(data json.RawMessage) (_ json.RawMessage, err error) {
	var fields map[string]json.RawMessage
	if !bytes.HasPrefix(data, []byte("{")) {
		return data, nil
	} else if err := json.Unmarshal(data, &fields); err != nil {
		return nil, err
	}
	for name, value := range fields {
		switch {
		case name == "hash" || strings.HasSuffix(name, "Hash"):
			delete(fields, name)
		case name == "annotations":
			var annotations map[string]string
			if err = json.Unmarshal(value, &annotations); err == nil {
				fields[name], err = json.Marshal(v.annotations(annotations))
			}
		case name == "metadata" || name == "holding":
			fields[name], err = v.eventData(value)
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}
