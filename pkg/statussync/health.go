package statussync

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// Status is kstatus's word for how an object is doing.
type Status string

// The statuses. Only Current is healthy.
const (
	InProgress  = Status(status.InProgressStatus)
	Current     = Status(status.CurrentStatus)
	Failed      = Status(status.FailedStatus)
	Terminating = Status(status.TerminatingStatus)
	NotFound    = Status(status.NotFoundStatus)
	Unknown     = Status(status.UnknownStatus)
)

// Health describes an object and those that it generates.
type Health struct {
	Status Status
	// Message sums the object up, as in "Available: 0/2".
	Message string
	// Cause is what the object's own status gives as the reason, if it is not Current and gives one.
	Cause string
	// Object is nil if it does not exist or could not be read. Do not change it.
	Object *unstructured.Unstructured
	// Generated has the worst first. It lacks what GeneratedErr kept from being read.
	Generated    []Health
	GeneratedErr error

	// blame is how well this object explains its parent's trouble, and worst the most of that in its tree.
	blame, worst blame
}

type blame int

const (
	healthy blame = iota
	leaving
	// waiting is in progress with nothing known to be wrong.
	waiting
	// replaced is a Pod that has failed for good, which its controller no longer counts.
	replaced
	// stuck is in progress with something in the way.
	stuck
	failing
)

// healthOf judges an object alone. It is nil if it does not exist.
func healthOf(object *unstructured.Unstructured) Health {
	if object == nil {
		return Health{Status: NotFound, Message: "Resource not found"}
	}
	result, err := status.Compute(object)
	if err != nil {
		return Health{Status: Unknown, Message: "Its status cannot be read: " + err.Error(), Object: object, blame: waiting, worst: waiting}
	}
	h := Health{Status: Status(result.Status), Message: result.Message, Object: object}
	if h.Message == "" && len(result.Conditions) > 0 {
		h.Message = cmp.Or(result.Conditions[0].Reason, "Resource is not Ready")
	}
	if h.Status == Current {
		h.correct()
	}
	switch h.Status {
	case Current:
	case Terminating:
		h.blame, h.Cause = leaving, finalizersOf(object)
	default:
		h.Cause, h.blame = causeOf(object)
		if h.Status == Failed && h.blame != replaced {
			h.blame = failing
		}
	}
	h.worst = h.blame
	return h
}

// correct overrules kstatus where it calls an object Current that is not doing its job.
func (h *Health) correct() {
	content := h.Object.Object
	switch kindOf(h.Object) {
	case podKind:
		if status.GetStringField(content, ".status.phase", "") == phaseFailed {
			h.Status = Failed
		}
	case jobKind:
		if !statusOf(h.Object).has("Complete", "True") {
			h.Status = InProgress
		}
	case serviceKind:
		ingress, _, _ := unstructured.NestedSlice(content, "status", "loadBalancer", "ingress")
		if status.GetStringField(content, ".spec.type", "") == "LoadBalancer" && len(ingress) == 0 {
			h.Status, h.Message = InProgress, "The load balancer has no address"
		}
	case statefulSetKind: // Under OnDelete, kstatus does not look at the Pods.
		if ready, wanted := status.GetIntField(content, ".status.readyReplicas", 0), status.GetIntField(content, ".spec.replicas", 1); ready < wanted {
			h.Status, h.Message = InProgress, readyOf(ready, wanted)
		}
	}
}

// above puts objects beneath h.
func (h Health) above(generated []Health) Health {
	slices.SortStableFunc(generated, func(a, b Health) int { return cmp.Compare(b.worst, a.worst) })
	if h.Generated = generated; len(generated) > 0 {
		h.worst = max(h.blame, generated[0].worst)
	}
	return h
}

// Explain returns the message and, unless the object is Current, the root cause in its tree.
func (h Health) Explain() string {
	text := h.describe()
	if h.Status == Current {
		return text
	}
	if root := h.rootCause(); root != nil {
		return text + "; " + root.Object.GetKind() + " " + root.Object.GetName() + ": " + cmp.Or(root.Cause, root.Message)
	}
	if h.GeneratedErr != nil {
		return text + "; " + h.GeneratedErr.Error()
	}
	return text
}

func (h Health) describe() string {
	if h.Cause == "" {
		return h.Message
	}
	return h.Message + ": " + h.Cause
}

// rootCause returns the worst object beneath h, the lower of two that are as bad, or nil if all are healthy.
func (h Health) rootCause() *Health {
	if len(h.Generated) == 0 || h.Generated[0].worst == healthy {
		return nil
	}
	child := &h.Generated[0]
	if lower := child.rootCause(); lower != nil && lower.blame >= child.blame {
		return lower
	} else if child.Cause != "" && child.Cause == h.Cause {
		return nil // A Deployment repeats its ReplicaSet's failure.
	}
	return child
}
