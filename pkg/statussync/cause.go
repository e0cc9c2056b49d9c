package statussync

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	podKind         = schema.GroupKind{Kind: "Pod"}
	secretKind      = schema.GroupKind{Kind: "Secret"}
	serviceKind     = schema.GroupKind{Kind: "Service"}
	jobKind         = schema.GroupKind{Group: "batch", Kind: "Job"}
	deploymentKind  = schema.GroupKind{Group: "apps", Kind: "Deployment"}
	replicaSetKind  = schema.GroupKind{Group: "apps", Kind: "ReplicaSet"}
	statefulSetKind = schema.GroupKind{Group: "apps", Kind: "StatefulSet"}
	daemonSetKind   = schema.GroupKind{Group: "apps", Kind: "DaemonSet"}
)

const (
	phaseSucceeded = "Succeeded"
	phaseFailed    = "Failed"
)

func kindOf(object *unstructured.Unstructured) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

// objectStatus has the fields of a built-in kind's status that give causes.
type objectStatus struct {
	Reason     string            `json:"reason"`
	Message    string            `json:"message"`
	Phase      string            `json:"phase"`
	Conditions []objectCondition `json:"conditions"`
	Init       []containerStatus `json:"initContainerStatuses"`
	Containers []containerStatus `json:"containerStatuses"`
}

type objectCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type containerStatus struct {
	Name      string         `json:"name"`
	State     containerState `json:"state"`
	LastState containerState `json:"lastState"`
}

type containerState struct {
	Waiting *struct {
		Reason  string `json:"reason"`
		Message string `json:"message"`
	} `json:"waiting"`
	// Its message is left out: that is the container's own output, which may hold anything.
	Terminated *struct {
		Reason   string `json:"reason"`
		ExitCode int64  `json:"exitCode"`
	} `json:"terminated"`
}

// statusOf returns what it can read of a status of another shape.
func statusOf(object *unstructured.Unstructured) (s objectStatus) {
	if content, ok := object.Object["status"].(map[string]any); ok {
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &s)
	}
	return s
}

func (s objectStatus) find(conditionType, status string) *objectCondition {
	if i := slices.IndexFunc(s.Conditions, func(c objectCondition) bool { return c.Type == conditionType && c.Status == status }); i >= 0 {
		return &s.Conditions[i]
	}
	return nil
}

func (s objectStatus) has(conditionType, status string) bool {
	return s.find(conditionType, status) != nil
}

// causeOf says what holds up an object that is in progress or has failed.
func causeOf(object *unstructured.Unstructured) (string, blame) {
	switch kindOf(object) {
	case podKind:
		return podCause(statusOf(object))
	case deploymentKind, replicaSetKind, jobKind:
		s := statusOf(object)
		if c := cmp.Or(s.find("ReplicaFailure", "True"), s.find("Failed", "True"), s.find("Suspended", "True")); c != nil {
			return phrase(c.Reason, c.Message), stuck
		}
	}
	return "", waiting
}

func podCause(s objectStatus) (string, blame) {
	containers := slices.Concat(s.Init, s.Containers)
	fault := ""
	for _, c := range containers {
		fault = cmp.Or(fault, c.fault())
	}
	unscheduled, unready := s.find("PodScheduled", "False"), s.find("Ready", "False")
	switch {
	case s.Phase == phaseFailed:
		return cmp.Or(phrase(s.Reason, s.Message), fault), replaced
	case fault != "":
		return fault, stuck
	case unscheduled != nil:
		return phrase(unscheduled.Reason, unscheduled.Message), stuck
	case s.Phase == "Running" && unready != nil:
		return phrase(unready.Reason, unready.Message), stuck
	case s.Phase == "Running":
		return "", stuck
	}
	for _, c := range containers {
		if c.State.Waiting != nil {
			return phrase("container "+c.Name, c.State.Waiting.Reason), waiting
		}
	}
	return "", waiting
}

// fault returns "" for a container that runs, has succeeded or is on its way.
func (c containerStatus) fault() string {
	switch wait := c.State.Waiting; {
	case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
		return phrase("container "+c.Name, c.State.exit())
	case wait == nil, wait.Reason == "", wait.Reason == "ContainerCreating", wait.Reason == "PodInitializing":
		return ""
	case wait.Reason == "CrashLoopBackOff": // Its message has only the length of the pause, which keeps changing.
		return phrase("container "+c.Name, wait.Reason, c.LastState.exit())
	default:
		return phrase("container "+c.Name, wait.Reason, wait.Message)
	}
}

func (s containerState) exit() string {
	if s.Terminated == nil {
		return ""
	}
	return fmt.Sprintf("%s (exit code %d)", cmp.Or(s.Terminated.Reason, "Terminated"), s.Terminated.ExitCode)
}

func finalizersOf(object *unstructured.Unstructured) string {
	if len(object.GetFinalizers()) == 0 {
		return ""
	}
	return "waiting for finalizer " + strings.Join(object.GetFinalizers(), ", ")
}

func readyOf(ready, wanted int) string { return fmt.Sprintf("Ready: %d/%d", ready, wanted) }

func phrase(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
}
