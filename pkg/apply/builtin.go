package apply

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
)

// This file says which fields are Kubernetes' own to set.

// builtinManagers are the names under which the control plane writes.
var builtinManagers = []string{
	"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "cloud-controller-manager",
	"clusterrole-aggregation-controller", "k3s",
}

// bookkeeping are annotations that a manifest has only because it was exported.
var bookkeeping = []string{
	"kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation",
}

var (
	statusPath       = fieldpath.MakePathOrDie("status")
	defaultClassPath = fieldpath.MakePathOrDie("metadata", "annotations", "storageclass.kubernetes.io/is-default-class")
)

// dropPlaceholders removes what a manifest leaves for the cluster to fill in.
func dropPlaceholders(desired *unstructured.Unstructured) {
	for _, key := range bookkeeping {
		delete(mapAt(desired.Object, "metadata", "annotations"), key)
	}
	spec := mapAt(desired.Object, "spec")
	switch kindOf(desired).String() {
	case "ClusterRole.rbac.authorization.k8s.io":
		if desired.Object["aggregationRule"] != nil {
			delete(desired.Object, "rules")
		}
	case "ServiceAccount":
		dropEmpty(desired.Object, "secrets", "imagePullSecrets")
	case "Service":
		dropEmpty(spec, "clusterIP", "clusterIPs", "healthCheckNodePort")
		for _, port := range mapsIn(spec["ports"]) {
			dropEmpty(port, "nodePort", "protocol")
		}
	case "PersistentVolumeClaim":
		dropEmpty(spec, "volumeName")
	case "Pod":
		dropEmpty(spec, "nodeName")
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range mapsIn(desired.Object["webhooks"]) {
			dropEmptyCA(mapAt(webhook, "clientConfig"))
		}
	case "APIService.apiregistration.k8s.io":
		dropEmptyCA(spec)
	case crdKind.String():
		dropEmptyCA(mapAt(spec, "conversion", "webhook", "clientConfig"))
	}
}

func dropEmpty(fields map[string]any, keys ...string) {
	for _, key := range keys {
		value := fields[key]
		if items, isList := value.([]any); value == nil || value == "" || value == int64(0) || (isList && len(items) == 0) {
			delete(fields, key)
		}
	}
}

// dropEmptyCA also knows the encoded newline that older generators write.
func dropEmptyCA(fields map[string]any) {
	if dropEmpty(fields, "caBundle"); fields["caBundle"] == "Cg==" {
		delete(fields, "caBundle")
	}
}

// belongsToCluster reports whether a field that differs from its manifest is the cluster's
// to set. One that Kubernetes wrote is so only if it did that after the bundle had applied
// it, or as an autoscaler: a bundle may well mean to change an object that Kubernetes made.
func belongsToCluster(path fieldpath.Path, value any, owners managed.Entries, wasApplied bool) bool {
	if path[:1].Equals(statusPath) || (path.Equals(defaultClassPath) && value != nil) {
		return true
	}
	return len(owners) > 0 && !slices.ContainsFunc(owners, func(owner managed.Entry) bool {
		return !slices.Contains(builtinManagers, owner.Manager) || (!wasApplied && owner.Subresource == "")
	})
}

// expires reports whether Kubernetes deletes the object when it has run. To create it again would run it for ever.
func expires(desired *unstructured.Unstructured) bool {
	return kindOf(desired) == schema.GroupKind{Group: "batch", Kind: "Job"} && mapAt(desired.Object, "spec")["ttlSecondsAfterFinished"] != nil
}
