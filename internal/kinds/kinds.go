// Package kinds says what resource a kind has, and whether its objects have a namespace,
// where there is no cluster to ask.
//
// It knows Kubernetes' own kinds and those that it is taught. For another, the resource is a guess.
package kinds

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/gobuffalo/flect"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds whose delete takes other objects, or data, with it.
var (
	Namespace             = schema.GroupKind{Kind: "Namespace"}
	CRD                   = schema.GroupKind{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}
	PersistentVolumeClaim = schema.GroupKind{Kind: "PersistentVolumeClaim"}
)

// Scope says where the objects of a kind live.
type Scope int

// The scopes.
const (
	Unknown Scope = iota
	Namespaced
	Cluster
)

// Info is what is known of a kind.
type Info struct {
	Resource string
	Scope    Scope
}

// Catalog holds the kinds that have been taught.
type Catalog map[schema.GroupKind]Info

// Define learns the kind of a CRD, given as JSON. One that is malformed teaches nothing, and is the cluster's to refuse.
func (c Catalog) Define(crd []byte) {
	var definition struct {
		Spec struct {
			Group, Scope string
			Names        struct{ Kind, Plural string }
		}
	}
	if spec := &definition.Spec; json.Unmarshal(crd, &definition) == nil && spec.Names.Plural != "" {
		scopes := map[string]Scope{"Namespaced": Namespaced, "Cluster": Cluster}
		c[schema.GroupKind{Group: spec.Group, Kind: spec.Names.Kind}] = Info{spec.Names.Plural, scopes[spec.Scope]}
	}
}

// Lookup derives the resource of a kind that was not taught as CRD generators do.
func (c Catalog) Lookup(kind schema.GroupKind) Info {
	if info, taught := c[kind]; taught {
		return info
	}
	info := Info{Resource: flect.Pluralize(strings.ToLower(kind.Kind))}
	if clusterScoped, builtin := builtinGroups[kind.Group]; slices.Contains(clusterScoped, kind.Kind) {
		info.Scope = Cluster
	} else if builtin {
		info.Scope = Namespaced
	}
	return info
}

// builtinGroups has each of Kubernetes' own groups, with its kinds that have no namespace.
var builtinGroups = map[string][]string{
	"": {"ComponentStatus", "Namespace", "Node", "PersistentVolume"},
	"admissionregistration.k8s.io": {
		"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
		"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
	},
	"apiextensions.k8s.io":         {"CustomResourceDefinition"},
	"apiregistration.k8s.io":       {"APIService"},
	"apps":                         nil,
	"autoscaling":                  nil,
	"batch":                        nil,
	"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
	"coordination.k8s.io":          nil,
	"discovery.k8s.io":             nil,
	"events.k8s.io":                nil,
	"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
	"internal.apiserver.k8s.io":    {"StorageVersion"},
	"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
	"node.k8s.io":                  {"RuntimeClass"},
	"policy":                       {"PodSecurityPolicy"},
	"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
	"resource.k8s.io":              {"DeviceClass", "DeviceTaintRule", "ResourcePoolStatusRequest", "ResourceSlice"},
	"scheduling.k8s.io":            {"PriorityClass"},
	"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
	"storagemigration.k8s.io":      {"StorageVersionMigration"},
}
