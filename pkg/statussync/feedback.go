package statussync

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

// maxRawBytes is what OCM's own hub accepts.
const maxRawBytes = 1024

var wellKnownPaths = map[schema.GroupVersionKind][]workv1.JsonPath{
	{Group: "apps", Version: "v1", Kind: "Deployment"}: {
		{Name: "ReadyReplicas", Path: ".status.readyReplicas"},
		{Name: "Replicas", Path: ".status.replicas"},
		{Name: "AvailableReplicas", Path: ".status.availableReplicas"},
	},
	{Group: "apps", Version: "v1", Kind: "DaemonSet"}: {
		{Name: "NumberReady", Path: ".status.numberReady"},
		{Name: "DesiredNumberScheduled", Path: ".status.desiredNumberScheduled"},
		{Name: "NumberAvailable", Path: ".status.numberAvailable"},
	},
	{Group: "batch", Version: "v1", Kind: "Job"}: {
		{Name: "JobComplete", Path: `.status.conditions[?(@.type=="Complete")].status`},
		{Name: "JobSucceeded", Path: ".status.succeeded"},
	},
	{Version: "v1", Kind: "Pod"}: {
		{Name: "PodReady", Path: `.status.conditions[?(@.type=="Ready")].status`},
		{Name: "PodPhase", Path: ".status.phase"},
	},
}

// feedback returns the values in rule order. A path that fails does not suppress the others.
func feedback(feedbackRules []workv1.FeedbackRule, live *unstructured.Unstructured, allowSecretData bool) ([]workv1.FeedbackValue, metav1.Condition) {
	if len(feedbackRules) == 0 {
		return nil, condition(conditionFeedbackSynced, metav1.ConditionTrue, "NoStatusFeedbackSynced", "")
	}
	gvk := live.GroupVersionKind()
	hideData := !allowSecretData && gvk.GroupKind() == schema.GroupKind{Kind: "Secret"}
	if hideData {
		live = withoutSecretData(live)
	}

	var values []workv1.FeedbackValue
	var faults []string
	for _, rule := range feedbackRules {
		paths := rule.JsonPaths
		if rule.Type == workv1.WellKnownStatusType {
			if paths = wellKnownPaths[gvk]; paths == nil {
				faults = append(faults, "WellKnownStatus knows Deployments, DaemonSets, Jobs and Pods, not "+gvk.Kind)
			}
		}
		for _, p := range paths {
			switch value, err := evaluate(p, live); {
			case err != nil:
				faults = append(faults, p.Name+": "+err.Error())
			case value != nil:
				values = append(values, workv1.FeedbackValue{Name: p.Name, Value: *value})
			case hideData && strings.Contains(p.Path, "data") && !strings.HasPrefix(p.Path, ".metadata"):
				faults = append(faults, p.Name+": a Secret's data is reported only if the agent is started with --allow-secret-feedback")
			}
		}
	}
	if len(faults) > 0 {
		return values, condition(conditionFeedbackSynced, metav1.ConditionFalse, "StatusFeedbackSyncFailed", strings.Join(faults, "; "))
	}
	return values, condition(conditionFeedbackSynced, metav1.ConditionTrue, "StatusFeedbackSynced", "")
}

// withoutSecretData also drops kubectl's annotation, which repeats the data.
func withoutSecretData(secret *unstructured.Unstructured) *unstructured.Unstructured {
	secret = secret.DeepCopy()
	delete(secret.Object, "data")
	unstructured.RemoveNestedField(secret.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	return secret
}

// evaluate returns nil if the path selects nothing.
func evaluate(p workv1.JsonPath, live *unstructured.Unstructured) (*workv1.FieldValue, error) {
	if version := live.GroupVersionKind().Version; p.Version != "" && p.Version != version {
		return nil, fmt.Errorf("the path is for version %s and the object is %s", p.Version, version)
	}
	path, err := rules.CompilePath(p.Path)
	if err != nil {
		return nil, err
	}
	matches, err := path.Find(live.Object)
	if err != nil || len(matches) == 0 {
		return nil, err
	}
	if len(matches) > 1 {
		return rawValue(matches)
	}
	switch match := matches[0].(type) {
	case int64:
		return &workv1.FieldValue{Type: workv1.Integer, Integer: &match}, nil
	case string:
		return &workv1.FieldValue{Type: workv1.String, String: &match}, nil
	case bool:
		return &workv1.FieldValue{Type: workv1.Boolean, Boolean: &match}, nil
	default:
		return rawValue(match)
	}
}

func rawValue(value any) (*workv1.FieldValue, error) {
	raw, err := json.Marshal(value)
	if err != nil {
		return nil, errors.New("the value cannot be written as JSON")
	}
	if len(raw) > maxRawBytes {
		return nil, fmt.Errorf("the value has more than %d bytes as JSON; select a part of it", maxRawBytes)
	}
	return &workv1.FieldValue{Type: workv1.JsonRaw, JsonRaw: new(string(raw))}, nil
}
