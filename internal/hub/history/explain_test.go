package history_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
)

func (h hub) explain(online bool, reason string, parts ...string) {
	h.t.Helper()
	d, err := history.Explain(h.t.Context(), h.Store.Store, ofShop, online)
	require.NoError(h.t, err)
	e := d.Items[0]
	assert.Equal(h.t, reason, e.Reason)
	assert.Equal(h.t, e.Healthy, len(e.Next) == 0, "there is always a next step")
	for _, part := range parts {
		assert.Regexp(h.t, part, e.Cause+"\n"+strings.Join(append(e.Chain, e.Next...), "\n"))
	}
}

func TestAnExplanationFollowsAVersionOnItsWay(t *testing.T) {
	h := newHub(t)
	h.Put("shop", fixture.Orphan, "one")
	h.explain(true, "NeverConnected", "Version 1 was committed by admin", "It has not been sent", "hub cluster add edge1")
	h.link(store.Online)
	for range 3 {
		h.send()
	}
	h.explain(true, "NotAcknowledged", "It was sent 3 times since .*, and not acknowledged")
	h.explain(false, "BrokerDown")
	h.report("shop")
	h.explain(true, "Pending")
	h.Put("shop", "", "two")
	h.explain(true, "NotAcknowledged", "waits until the agent has acted on version 1")
	h.as("shop", func(tx *store.Tx, b *store.Bundle) error { return tx.RecordReceived(b, 1) })
	require.NoError(t, h.RecordObstacle(t.Context(), storetest.Admin, fixture.Cluster, "shop", 2, "too large"))
	h.explain(true, "Undeliverable", "too large")

	h.report("shop", well...)
	h.explain(true, "Healthy")
	h.link(store.Offline)
	h.explain(true, "ClusterOffline", "said that it was Current", "offline since 2026-03-01T12:00:00Z: the agent's heartbeats have stopped")
	h.link(store.Online)
	h.report("shop", "Applied=True", "Healthy=False Resource not found")
	h.explain(true, "NotFound", "This content was healthy at")
	h.as("shop", (*store.Tx).RecordMissing)
	h.explain(true, "NotAcknowledged", "no longer holds the bundle")

	h.Put("shop", "", "three")
	h.report("shop", "Applied=True", "Available=True")
	h.explain(true, "Healthy", "it is available") // As OCM's agent reports.
	h.Put("shop", "", "four")
	h.report("shop", "Applied=False something new")
	h.explain(true, "NotApplied", `"three" -> "four"`, "something new", "hub diff shop --cluster edge1 --from 3", "hub rollback shop --cluster edge1 --to 3")
	h.Put("shop", "", "three")
	denied := workv1.ManifestCondition{Conditions: []metav1.Condition{{Type: workv1.ManifestAvailable, Reason: workv1.ConditionRuleEvaluated}}}
	h.reportWith("shop", denied, "Applied=True", "Healthy=True", "Available=False a rule says no")
	h.explain(true, "NotHealthy", "a rule says no", "This content was healthy at")
	assert.Contains(t, lines(h.read(ofShop).Items), "unhealthy: a rule says no")
	h.Delete("shop")
	h.report("shop", "Deleting=True waiting for 1 object(s) to go")
	h.explain(true, "Deleting", "waiting for 1 object")
	h.as("shop", func(tx *store.Tx, b *store.Bundle) error { return tx.RecordDiverged(b, store.Holding{Version: 9}) })
	h.explain(true, "Diverged", "runs version 9", "Apply the bundle again")
}

func TestACauseIsWordedAlikeWhereverItOccurs(t *testing.T) {
	h := newHub(t)
	h.link(store.Online)
	h.Put("fine", "", "one")
	h.report("fine", well...)
	h.Put("shop", "", "one")
	conflict := func(c apply.Conflict) string {
		return "Applied=False Deployment shop/web: " + (&apply.ConflictError{Conflicts: []apply.Conflict{c}}).Error()
	}
	byManager := apply.Conflict{Field: ".spec.replicas"}
	byManager.Owner.Manager, byManager.Owner.Operation = "autoscaler", "Update"
	const beneath = "Healthy=False Deployment shop/web: Available: 0/1; Pod web-5lwf2: "

	for condition, cause := range map[string]string{
		conflict(byManager): `.spec.replicas is owned by manager "autoscaler"`,
		conflict(apply.Conflict{Field: ".data.a", Bundle: "base"}):                                                        `a field is owned by bundle "base"`,
		"Applied=False " + (&apply.ImmutableError{Fields: []string{"spec.selector"}}).Error():                             "the change of an immutable field",
		"Applied=False kind Widget in example.com/v1 is not served by the cluster":                                        "the cluster does not serve kind Widget",
		`Applied=False ConfigMap x/a: namespaces "x" not found`:                                                           `namespace "x" does not exist`,
		`Applied=False pods "p" is forbidden: violates PodSecurity "restricted:latest"`:                                   "a Pod violates its namespace's security level",
		`Applied=False pods "p" is forbidden: User "agent" cannot create resource "pods"`:                                 "the agent or the bundle's executor lacks a right",
		`Applied=False pods "p" is forbidden: for a reason of its own`:                                                    "a manifest cannot be applied",
		`Applied=False pods "p" is forbidden: unable to create new content in namespace x because it is being terminated`: `namespace "x" is being deleted`,
		`Contested=True ConfigMap a: manager "operator" keeps changing .data.a`:                                           `manager "operator" keeps undoing the agent's repairs`,
		beneath + `container web: ImagePullBackOff: Back-off pulling image "web:9"`:                                       `a Pod cannot pull its image "web:9"`,
		beneath + `container web: ErrImagePull: failed to pull and unpack image "web:9": 404`:                             `a Pod cannot pull its image "web:9"`,
		beneath + "container web: CrashLoopBackOff: OOMKilled (exit code 137)":                                            "a container runs out of memory",
		beneath + "container web: CrashLoopBackOff: Error (exit code 1)":                                                  "a container keeps crashing",
		beneath + "Unschedulable: 0/3 nodes are available":                                                                "a Pod fits on no node",
	} {
		if strings.HasPrefix(condition, "Applied") {
			h.report("shop", condition)
		} else {
			h.report("shop", condition, "Applied=True", "Available=True")
		}
		d, err := history.Explain(t.Context(), h.Store.Store, history.Query{}, true)
		require.NoError(t, err)
		assert.Equal(t, 2, d.Bundles)
		require.Len(t, d.Items, 1)
		assert.Equal(t, cause, d.Items[0].Cause)
	}
}
