package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Cluster is a spoke that the hub knows. Its name is the namespace of its bundles.
type Cluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              ClusterSpec   `json:"spec"`
	Status            ClusterStatus `json:"status"`
}

// ClusterSpec is what a user says of a cluster.
type ClusterSpec struct {
	Values Values `json:"values,omitempty"`
}

// ClusterStatus is the hub's own. What a client writes here is ignored.
// A change of LastSeen or Bundles alone is no event, and so does not show in a watch.
type ClusterStatus struct {
	Conditions        []metav1.Condition `json:"conditions,omitempty"`
	LastSeen          *metav1.Time       `json:"lastSeen,omitempty"`
	AgentVersion      string             `json:"agentVersion,omitempty"`
	KubernetesVersion string             `json:"kubernetesVersion,omitempty"`
	Bundles           BundleCounts       `json:"bundles"`
	// CertificateExpires is the end of the certificate of its enrolled agent.
	CertificateExpires *metav1.Time `json:"certificateExpires,omitempty"`
}

// BundleCounts sums up a cluster's bundles.
type BundleCounts struct {
	Total int `json:"total"`
	// Behind counts those whose newest version, or delete, the agent is not known to have acted on.
	Behind   int `json:"behind"`
	Diverged int `json:"diverged"`
	// Unhealthy counts those of the others whose last status says that they are not applied, not healthy or contested.
	Unhealthy int `json:"unhealthy"`
}

// The types of a cluster's conditions.
const (
	// ClusterConnected is Unknown until an agent has been heard, and for one that sends no heartbeat.
	ClusterConnected = "Connected"
	// ClusterEnrolled is True while the hub has keys of the cluster's agent pinned.
	ClusterEnrolled = "Enrolled"
	// ClusterDuplicateAgents is there, and True, while several agents run under the cluster's name.
	ClusterDuplicateAgents = "DuplicateAgents"
	// ClusterRemoving is there, and True, while a wipe or a detach waits for the agent.
	ClusterRemoving = "Removing"
)

// ReasonNoKeys is why [ClusterEnrolled] is False for a cluster that is served all the same.
const ReasonNoKeys = "NoKeys"

// ReasonNoHeartbeat is why [ClusterConnected] is Unknown for OCM's agent.
const ReasonNoHeartbeat = "NoHeartbeat"

// The types of the conditions that the hub adds to a bundle's status.
const (
	// BundleReported has the time at which the status reached the hub.
	BundleReported = "Reported"
	// BundleClusterOffline is there, and True, while the cluster is offline. It has the time at which that was last seen.
	BundleClusterOffline = "ClusterOffline"
	// BundleDiverged is there, and True, while the agent holds something that this hub did not send.
	BundleDiverged = "Diverged"
	// BundleStatusCompacted is the only one of a past bundle whose status is no longer kept.
	BundleStatusCompacted = "StatusCompacted"
)

// ReasonWithdrawn is the reason of Available and Healthy while the cluster is offline. It is also a kstatus status.
const ReasonWithdrawn = "Unknown"

// ReasonUndeliverable is that of an Applied condition which the hub has set, and not the agent.
const ReasonUndeliverable = "Undeliverable"

// Removal says what becomes of a deleted cluster's bundles. Without one, it must have none.
type Removal string

// RemovalParameter is the query parameter of a cluster's DELETE that holds a [Removal].
const RemovalParameter = "bundles"

// The ways to remove a cluster.
const (
	// Wipe deletes each bundle.
	Wipe Removal = "Wipe"
	// Detach deletes each bundle and leaves its objects running.
	Detach Removal = "Detach"
	// Forget drops the bundles at the hub, and tells the cluster nothing.
	Forget Removal = "Forget"
)
