package history

import "regexp"

// fault is a kind of cause, known by the words of an agent, the API server or the kubelet.
type fault struct {
	pattern *regexp.Regexp
	reason  string
	// cause may refer to the pattern's groups, which must not differ from one cluster to the next.
	cause, next string
}

func known(pattern, reason, cause, next string) fault {
	return fault{regexp.MustCompile(`(?s)` + pattern), reason, cause, next}
}

var causeBeneath = regexp.MustCompile(`; (Pod|ReplicaSet) \S+: `)

// These keep an object from being applied, or a workload from being healthy.
var (
	noAPIServer = known(`cannot use its API server`, "NoAPIServer", "the agent cannot use the cluster's API server", "Check the cluster's control plane and the agent's credentials for it. The agent keeps trying.")
	quota       = known(`exceeded quota`, "Quota", "a resource quota is used up", "Raise the quota, or ask for less.")
	podSecurity = known(`violates PodSecurity`, "Policy", "a Pod violates its namespace's security level", "Set what the message names in the Pod, or change the namespace's pod-security label.")
)

// In each list the first that fits counts, and the last fits anything.
var (
	applyFaults = []fault{
		known(`disk is full`, "DiskFull", "the agent's disk is full", "Make room in the agent's state directory. It goes on by itself."),
		known(`The agent refused this version`, "Refused", "the agent refuses the version", "Correct what it names, and apply the bundle again."),
		noAPIServer,
		known(`conflict with (bundle "[^"]*")`, "FieldConflict", "a field is owned by $1", "Give both bundles the same value, or remove the field from one."),
		known(`conflict with (?:manager )?("[^"]*").*? over ([^;]*)`, "FieldConflict", "$2 is owned by manager $1",
			`Remove the field from the manifest, list it in ignoreFields, or take it: "hub apply --force-conflicts", or force in a ManifestWork.`),
		known(`conflicts? with`, "FieldConflict", "a field is owned by another manager", "Remove the field from the manifest, list it in ignoreFields, or set force to take it."),
		known(`is immutable`, "ImmutableField", "the change of an immutable field", "Put the old value back, give the object a new name, or let the agent create it again with the annotation that the message names."),
		known(`(kind \S+).* not served by the cluster`, "UnknownKind", "the cluster does not serve $1", "Correct the manifest's kind or apiVersion, or install its CRD. The agent keeps trying."),
		known(`namespaces ("[^"]*") not found`, "NoNamespace", "namespace $1 does not exist", "Add the Namespace to the bundle, or create it. The agent keeps trying."),
		known(`webhook ("[^"]*")`, "Webhook", "admission webhook $1 denies the change or fails", "Satisfy that webhook, or repair it. The agent keeps trying."),
		quota,
		podSecurity,
		known(`ValidatingAdmissionPolicy '([^']*)'`, "Policy", `admission policy "$1" denies the change`, "Satisfy that policy, or change it. The agent keeps trying."),
		known(`in namespace (\S+) because it is being terminated`, "NoNamespace", `namespace "$1" is being deleted`, "Wait until it is gone, or look at what holds it up. The agent keeps trying."),
		known(`[Uu]ser "[^"]*" cannot|attempting to grant|is not allowed to`, "Forbidden", "the agent or the bundle's executor lacks a right", "Give it that right on the cluster. The agent keeps trying."),
		known(`is invalid|[Ii]nvalid value|unknown field|not declared in schema|must be a |cannot unmarshal`, "Invalid", "the API server finds a manifest invalid", "Correct the manifest, and apply the bundle again."),
		known(``, "NotApplied", "a manifest cannot be applied", "Correct what the message names. The agent keeps trying whatever may pass by itself."),
	}
	contests = []fault{
		known(`(manager "[^"]*") keeps`, "Contested", "$1 keeps undoing the agent's repairs", endContest),
		known(``, "Contested", "something keeps undoing the agent's repairs", endContest),
	}
	healthFaults = []fault{
		known(`(?:ImagePullBackOff|ErrImagePull|InvalidImageName|ErrImageNeverPull).*?image (?:name )?\\?"([^"\\]*)`, "ImagePull", `a Pod cannot pull its image "$1"`, checkImage),
		known(`ImagePullBackOff|ErrImagePull|InvalidImageName|ErrImageNeverPull`, "ImagePull", "a Pod cannot pull its image", checkImage),
		known(`OOMKilled`, "OutOfMemory", "a container runs out of memory", "Raise its memory limit."),
		known(`CreateContainerConfigError`, "ContainerConfig", "a container lacks a ConfigMap, a Secret or a key", "Add what the message names to the bundle, or correct the reference."),
		known(`CrashLoopBackOff`, "Crashing", "a container keeps crashing", `Read its output on the cluster with "kubectl logs --previous".`),
		known(`Unschedulable`, "Unschedulable", "a Pod fits on no node", "Ask for less, loosen its selectors, or add room to the cluster."),
		quota,
		podSecurity,
		known(`FailedCreate`, "PodsRefused", "the API server refuses a workload's Pods", "Correct what the message names in the Pod template, or on the cluster."),
		known(`exit code|BackoffLimitExceeded|Job Failed`, "Failed", "a Job or a container has failed", `Read its output on the cluster with "kubectl logs".`),
		known(`ContainersNotReady|is not Ready`, "NotReady", "a Pod runs and is not ready", "Check its readiness probe, and what that depends on."),
		known(`load balancer has no address`, "NoAddress", "a load balancer has no address", "Check that the cluster has a load balancer controller, or use another type of Service."),
		known(`Resource not found|Does not exist|not available`, "NotFound", "an object does not exist", "If the bundle only reads it, or has created it once, create it on the cluster."),
		noAPIServer,
		known(``, "NotHealthy", "an object has not reached its spec", `It may only need time. "hub get" shows the bundle's objects and their Pods.`),
	}
)

const (
	endContest = "Stop that controller, remove the field from the manifest, or list it in ignoreFields."
	checkImage = "Check the image's name and tag, and that the cluster reaches its registry and has credentials for it."
)

func (f *finding) classify(faults []fault, message string) {
	for _, known := range faults {
		if match := known.pattern.FindStringSubmatchIndex(message); match != nil {
			f.conclude(known.reason, string(known.pattern.ExpandString(nil, known.cause, message, match)), known.next)
			return
		}
	}
}
