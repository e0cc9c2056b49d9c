package history_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

var (
	ofShop    = history.Query{Scope: store.Scope{Cluster: fixture.Cluster, Bundle: "shop"}}
	ofCluster = history.Query{Scope: store.Scope{Cluster: fixture.Cluster}}
)

// hub is a store to which the test plays the agent.
type hub struct {
	storetest.Store
	t *testing.T
}

func newHub(t *testing.T) hub {
	t.Parallel()
	return hub{storetest.New(t), t}
}

func (h hub) as(name string, change func(*store.Tx, *store.Bundle) error) {
	h.t.Helper()
	require.NoError(h.t, h.Transact(h.t.Context(), store.Request{Actor: "agent"}, func(tx *store.Tx) error {
		b, err := tx.BundleByID(fixture.Cluster, bundle.ResourceID(fixture.Source, fixture.Cluster, name))
		require.NoError(h.t, err)
		return change(tx, b)
	}))
}

func (h hub) link(link store.Link) {
	h.as("", func(tx *store.Tx, _ *store.Bundle) error {
		return tx.RecordPresence(fixture.Cluster, store.Presence{Link: link, Cause: store.CauseSilent, LastSeen: fixture.Time})
	})
}

func (h hub) send() {
	h.as("shop", func(tx *store.Tx, b *store.Bundle) error {
		return tx.RecordSent(b.Cluster, b.Name, b.Unreceived()[0].Version, 1)
	})
}

// conditions takes each as "TYPE=STATUS MESSAGE".
func conditions(version int32, texts ...string) (all []metav1.Condition) {
	for _, text := range texts {
		kind, rest, _ := strings.Cut(text, "=")
		status, message, _ := strings.Cut(rest, " ")
		all = append(all, metav1.Condition{
			Type: kind, Status: metav1.ConditionStatus(status), Reason: "Current", Message: message, ObservedGeneration: int64(version), LastTransitionTime: metav1.NewTime(fixture.Time),
		})
	}
	return all
}

func (h hub) reportWith(name string, manifest workv1.ManifestCondition, texts ...string) {
	h.t.Helper()
	h.as(name, func(tx *store.Tx, b *store.Bundle) error {
		if !b.Received {
			require.NoError(h.t, tx.RecordReceived(b, b.Current.Version))
		}
		status := workv1.ManifestWorkStatus{Conditions: conditions(b.Current.Version, texts...)}
		status.ResourceStatus.Manifests = []workv1.ManifestCondition{manifest}
		return tx.RecordStatus(b, store.Report{Version: b.Current.Version, Sequence: b.Report.Sequence + 1, Hash: "hash", Status: status})
	})
}

func (h hub) report(name string, texts ...string) {
	h.reportWith(name, workv1.ManifestCondition{}, texts...)
}

func (h hub) read(q history.Query) v1alpha1.History {
	h.t.Helper()
	found, err := history.Read(h.t.Context(), h.Store.Store, q)
	require.NoError(h.t, err)
	return found
}

func lines(entries []v1alpha1.Entry) (text string) {
	for _, e := range entries {
		text += fmt.Sprintf("%d v%d %s %s: %s\n", e.Sequence, e.Version, e.Actor, e.Type, e.Message)
	}
	return text
}

var well = []string{"Applied=True applied", "Healthy=True healthy"}

func withFeedback(kind, text string) workv1.ManifestCondition {
	return workv1.ManifestCondition{
		ResourceMeta:    workv1.ManifestResourceMeta{Kind: kind, Name: "a"},
		StatusFeedbacks: workv1.StatusFeedbackResult{Values: []workv1.FeedbackValue{{Name: "value", Value: workv1.FieldValue{Type: workv1.String, String: &text}}}},
	}
}

func TestARuleNamedRepairedIsNoDrift(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "one")
	ruled := withFeedback("ConfigMap", "one")
	ruled.Conditions = conditions(1, "Repaired=True Manifest is Repaired")
	ruled.Conditions[0].Reason = workv1.ConditionRuleEvaluated
	h.reportWith("shop", ruled, well...)
	story := lines(h.read(ofShop).Items)
	assert.Contains(t, story, "healthy")
	assert.NotContains(t, story, "drift")
}

func TestOneTimelineTellsABundlesStory(t *testing.T) {
	h := newHub(t)
	h.link(store.Online)
	h.Put("shop", "", "one")
	h.Put("shop2", "", "other")
	h.send()
	h.report("shop", well...)
	repaired := withFeedback("ConfigMap", "one")
	repaired.Conditions = conditions(1, `Repaired=True manager "kubectl" changed .data.value (repair 1)`)
	h.reportWith("shop", repaired, well...)
	repaired.StatusFeedbacks = withFeedback("ConfigMap", "more").StatusFeedbacks
	h.reportWith("shop", repaired, well...)
	h.link(store.Offline)
	h.Put("shop", "", "two")
	h.link(store.Online)
	h.send()
	h.send()
	h.report("shop", "Applied=False conflict", "Healthy=False not applied")
	h.report("shop", "Applied=True applied", "Healthy=False not applied")
	_, err := h.Rollback(t.Context(), store.Request{Actor: "oncall"}, fixture.Cluster, "shop", 0)
	require.NoError(t, err)
	h.Delete("shop")
	h.as("shop", func(tx *store.Tx, b *store.Bundle) error { return tx.RecordDeleted(b, store.Report{Version: 4}) })

	assert.Equal(t, `2 v0 admin cluster: cluster added
3 v0 agent connected: agent
4 v1 admin edit: created: added ConfigMap shop/a
6 v1 agent sent: sent to the cluster
7 v1 agent received: the agent has stored it
8 v1 agent applied: applied
8 v1 agent healthy: healthy
9 v1 agent drift: repaired ConfigMap a: manager "kubectl" changed .data.value (repair 1), at 2026-03-01T12:00:00Z by the cluster's clock
10 v1 agent status: ConfigMap a: value="more"
11 v0 agent disconnected: the agent's heartbeats have stopped; last seen at 2026-03-01T12:00:00Z
12 v2 admin edit: ConfigMap shop/a: .data.value "one" -> "two"
13 v0 agent connected: agent
14 v2 agent sent: sent to the cluster
15 v2 agent sent: sent again, 2 times so far
16 v2 agent received: the agent has stored it
17 v2 agent failed: conflict
18 v2 agent applied: applied
18 v2 agent unhealthy: not applied
19 v3 oncall rollback: back to version 1: ConfigMap shop/a: .data.value "two" -> "one"
20 v4 admin delete: asked for the delete
21 v4 agent deleted: removed from the cluster
`, lines(h.read(ofShop).Items))

	all := h.read(ofCluster).Items
	assert.Equal(t, "shop2", all[3].Bundle)
	for _, kind := range v1alpha1.EntryTypes {
		q := ofCluster
		q.Types = []v1alpha1.EntryType{kind}
		assert.Equal(t, lines(slices.DeleteFunc(slices.Clone(all), func(e v1alpha1.Entry) bool { return e.Type != kind })), lines(h.read(q).Items), kind)
	}
	for _, span := range [][2]store.Point{{{Seq: 9}, {Seq: 11}}, {{Time: all[8].Time}, {Time: all[10].Time}}} {
		q := ofCluster
		q.Since, q.Until = &span[0], &span[1]
		assert.Equal(t, all[8:11], h.read(q).Items)
	}
}

func TestALongHistoryReadsTheSameBackwardsInPagesAndForwards(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "one")
	h.as("shop", func(tx *store.Tx, b *store.Bundle) (err error) {
		for i := 0; err == nil && i < 600; i++ {
			status := workv1.ManifestWorkStatus{Conditions: conditions(1, "Applied=True", "Healthy="+[]string{"True", "False"}[i/7%2])}
			err = tx.RecordStatus(b, store.Report{Version: 1, Status: status})
		}
		return err
	})
	all := h.read(ofShop)
	require.Len(t, all.Items, 603)
	assert.False(t, all.Truncated)
	assert.Equal(t, 600/7+1, strings.Count(lines(all.Items), "healthy:"), "a page's first status is compared with the one before it")

	q := ofShop
	q.Limit = 300
	newest := h.read(q)
	assert.True(t, newest.Truncated)
	assert.Equal(t, all.Items[303:], newest.Items)
	assert.Len(t, h.export(ofShop), 602)

	_, _, err := h.Compact(t.Context(), time.Now(), 0)
	require.NoError(t, err)
	assert.Contains(t, fmt.Sprint(h.read(ofShop).Unknown), "no longer known")
	assert.Contains(t, lines(h.read(ofShop).Items), "applied: by this time")
	assert.True(t, h.export(ofShop)[0].Is(recording.GapType))
}

func TestFollowingMissesAndRepeatsNothing(t *testing.T) {
	h := newHub(t)
	h.Put("shop", "", "0")
	batches := make(chan v1alpha1.History, 100)
	testenv.Background(t, func(ctx context.Context) error {
		return history.Follow(ctx, h.Store.Store, ofShop, func(batch v1alpha1.History) error {
			batches <- batch
			return nil
		})
	})
	for i := range 10 {
		h.Put("other", "", strconv.Itoa(i))
		h.Put("shop", "", strconv.Itoa(i+1))
		h.report("shop", well...)
	}
	want := h.read(ofShop).Items
	var followed []v1alpha1.Entry
	for len(followed) < len(want) {
		followed = append(followed, testenv.Receive(t, batches).Items...)
	}
	assert.Equal(t, want, followed)
}

// export leaves out the header.
func (h hub) export(q history.Query) (all []recording.Line) {
	h.t.Helper()
	var file bytes.Buffer
	require.NoError(h.t, history.Export(h.t.Context(), h.Store.Store, q, &file))
	for item, err := range recording.Read(&file) {
		require.NoError(h.t, errors.Join(err, item.Fault))
		all = append(all, item.Line)
	}
	return all[1:]
}

func TestAnExportHasTheSpecsThatWereSentAndStartsFromABaseline(t *testing.T) {
	h := newHub(t)
	_, err := h.CreateCluster(t.Context(), storetest.Admin, &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: "edge10"}})
	require.NoError(t, err)
	h.Put("shop", "", "one")
	h.report("shop", well...) // Events 5 and 6.
	h.Put("shop", "", "two")
	sent, _, err := h.DueSpec(t.Context(), fixture.Cluster, "shop")
	require.NoError(t, err)
	assert.Len(t, h.export(history.Query{}), 6)
	assert.Len(t, h.export(ofCluster), 5)

	q := ofCluster
	q.Since = &store.Point{Seq: 7}
	var messages []codec.Message
	for i, line := range h.export(q) {
		message, err := codec.Decode(line.Event)
		require.NoError(t, err)
		assert.Equal(t, i < 2, line.Baseline)
		messages = append(messages, message)
	}
	require.Len(t, messages, 3)
	assert.Equal(t, messages[0].(codec.Spec).Header, messages[1].(codec.Status).Header, "the status echoes the digest")
	assert.Equal(t, *sent, messages[2].(codec.Spec).Spec)
}

func TestASecretsValueShowsOnlyIfAskedFor(t *testing.T) {
	h := newHub(t)
	for i, password := range []string{"first-password", "other-password"} {
		work := fixture.ManifestWork(fixture.Cluster, "shop", fixture.Work("", `{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: `+password+`}}`))
		_, err := []func(context.Context, store.Request, *workv1.ManifestWork) (*workv1.ManifestWork, error){h.CreateBundle, h.UpdateBundle}[i](t.Context(), storetest.Admin, work)
		require.NoError(t, err)
	}
	h.link(store.Online)
	h.report("shop", well...)
	h.reportWith("shop", withFeedback("Secret", "other-password"), well...)

	for _, show := range []bool{false, true} {
		q := ofShop
		q.ShowSecrets = show
		diagnosis, err := history.Explain(t.Context(), h.Store.Store, q, true)
		require.NoError(t, err)
		for _, output := range []string{lines(h.read(q).Items), fmt.Sprint(diagnosis), fmt.Sprint(h.export(q))} {
			assert.Equal(t, show, strings.Contains(output, "-password"), output)
			assert.Equal(t, !show, strings.Contains(output, "REDACTED"), output)
		}
	}
}

type writeSizes []int

func (w *writeSizes) Write(data []byte) (int, error) {
	*w = append(*w, len(data))
	return len(data), nil
}

func TestAnExportHoldsFewLargeSpecsAtOnce(t *testing.T) {
	h := newHub(t)
	work := fixture.Work("", fixture.ConfigMap("shop", "a", strings.Repeat("x", 600<<10)))
	for _, name := range []string{"a", "b", "c", "d"} {
		_, err := h.CreateBundle(t.Context(), storetest.Admin, fixture.ManifestWork(fixture.Cluster, name, work))
		require.NoError(t, err)
	}
	var sizes writeSizes
	require.NoError(t, history.Export(t.Context(), h.Store.Store, history.Query{ShowSecrets: true}, &sizes))
	require.Len(t, sizes, 2)
	assert.InDelta(t, 1200<<10, sizes[0], 10<<10)
	assert.InDelta(t, 1200<<10, sizes[1], 10<<10)
}
