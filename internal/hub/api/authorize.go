package api

import (
	"fmt"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// audience refuses the callers that a route is not for. It looks at nothing that is stored, so a refusal does not tell what exists.
type audience func(call) error

// anyRole is for what tells nothing of a cluster, and for a handler that narrows its answer itself.
func anyRole(call) error { return nil }

func admins(c call) error {
	if c.caller.Role == v1alpha1.RoleAdmin {
		return nil
	}
	route := strings.Replace(c.Pattern, root(v1alpha1.GroupVersion)+"/", "", 1)
	return c.refuse("use "+route, "an admin")
}

// fleetReaders is for sets, each of which tells of many clusters.
func fleetReaders(c call) error {
	if c.caller.ReadsFleet() {
		return nil
	}
	return c.refuse("read sets, which span clusters", "an admin, or a viewer of every cluster")
}

// readersOf takes the part of the path that names the cluster.
func readersOf(wildcard string) audience {
	return func(c call) error { return c.mayRead(c.PathValue(wildcard)) }
}

// readersOfParameter is for a route with the parameter cluster, without which it covers them all.
func readersOfParameter(c call) error {
	cluster := c.URL.Query().Get("cluster")
	if cluster == "" && !c.caller.ReadsFleet() {
		return c.refuse("read every cluster at once", "an admin, or a viewer of every cluster; name one with --cluster")
	}
	return c.mayRead(cluster)
}

// editors need not look at the body, which [matchURL] holds to the namespace in the path.
func editors(c call) error {
	cluster := c.PathValue("namespace")
	if c.caller.Edits(cluster) {
		return nil
	}
	return c.refuse(fmt.Sprintf("change the bundles of cluster %.64q", cluster), "an admin, or an editor of that cluster")
}

func (c call) mayRead(cluster string) error {
	if c.caller.Reads(cluster) {
		return nil
	}
	return c.refuse(fmt.Sprintf("read cluster %.64q", cluster), "an admin, or an editor or a viewer of that cluster")
}

func (c call) refuse(deed, takes string) error {
	return forbidden(fmt.Sprintf("user %s (%s) may not %s; that takes %s", c.actor, c.caller.Describe(), deed, takes))
}

func forbidden(message string) error {
	return failure(http.StatusForbidden, metav1.StatusReasonForbidden, message)
}

// audiences has those of a resource's verbs. Whoever may list gets only the objects of their own clusters.
type audiences struct {
	list, get, write audience
	// clusterField names an object's cluster. Without it, a caller that is limited to clusters lists nothing.
	clusterField string
}

var (
	ofBundles  = audiences{list: readersOf("namespace"), get: readersOf("namespace"), write: editors, clusterField: store.NamespaceField}
	ofClusters = audiences{list: anyRole, get: readersOf("name"), write: admins, clusterField: store.NameField}
	ofSets     = audiences{list: fleetReaders, get: fleetReaders, write: admins}
)

// withinReach narrows a selector to a caller's clusters. The store asks it before it reads an object or counts it towards a page.
type withinReach struct {
	fields.Selector
	rights       v1alpha1.Rights
	clusterField string
}

func (w withinReach) Empty() bool { return w.rights.ReadsFleet() && w.Selector.Empty() }

func (w withinReach) Matches(f fields.Fields) bool {
	return w.rights.Reads(f.Get(w.clusterField)) && w.Selector.Matches(f)
}
