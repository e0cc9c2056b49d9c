package statussync

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/bundle/rules"
)

const (
	// maxRawBytes is what OCM's own hub accepts.
	maxRawBytes = 1024
	// maxFeedbackBytes is for all of a bundle's values. It is the limit of its spec.
	maxFeedbackBytes = 8 << 20
)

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
func (b *builder) feedback(feedbackRules []workv1.FeedbackRule, live *unstructured.Unstructured) ([]workv1.FeedbackValue, metav1.Condition) {
	if len(feedbackRules) == 0 {
		return nil, condition(bundle.ConditionFeedbackSynced, metav1.ConditionTrue, "NoStatusFeedbackSynced", "")
	}
	gvk := live.GroupVersionKind()
	live, hideData := b.visible(live)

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
			switch value, err := b.value(p, live); {
			case err != nil:
				faults = append(faults, p.Name+": "+err.Error())
			case value != nil && !b.spend(*value):
				faults = append(faults, fmt.Sprintf("%s: the bundle's values have more than %d MiB together", p.Name, maxFeedbackBytes>>20))
			case value != nil:
				values = append(values, workv1.FeedbackValue{Name: p.Name, Value: *value})
			case hideData && strings.Contains(p.Path, "data") && !strings.HasPrefix(p.Path, ".metadata"):
				faults = append(faults, p.Name+": "+messageSecretData)
			}
		}
	}
	if len(faults) > 0 {
		return values, condition(bundle.ConditionFeedbackSynced, metav1.ConditionFalse, "StatusFeedbackSyncFailed", strings.Join(faults, "; "))
	}
	return values, condition(bundle.ConditionFeedbackSynced, metav1.ConditionTrue, "StatusFeedbackSynced", "")
}

// spend reports whether there is room for a value.
func (b *builder) spend(value workv1.FieldValue) bool {
	size := len(ptr.Deref(value.String, "")) + len(ptr.Deref(value.JsonRaw, ""))
	if b.feedbackBytes+size > maxFeedbackBytes {
		return false
	}
	b.feedbackBytes += size
	return true
}

// value returns nil if the path selects nothing.
func (b *builder) value(p workv1.JsonPath, live *unstructured.Unstructured) (*workv1.FieldValue, error) {
	if version := live.GroupVersionKind().Version; p.Version != "" && p.Version != version {
		return nil, fmt.Errorf("the path is for version %s and the object is %s", p.Version, version)
	}
	path, err := b.paths.get(p.Path, rules.CompilePath)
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
