package rollout_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

const name = "shop"

var admin = storetest.Admin

// world is a real store and the real loop on a fake clock. The test plays the agents.
type world struct {
	storetest.Store
	t    *testing.T
	ctx  context.Context
	stop func()
	// got has each spec that a cluster has received.
	got     map[string][]bundle.Spec
	offline map[string]bool
	reports int64
}

// inWorld starts with connected clusters. Each has its first letter for the label "tier".
func inWorld(t *testing.T, clusters string, test func(*world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{Store: storetest.Open(t, filepath.Join(t.TempDir(), "hub.db")), t: t, ctx: t.Context(), got: map[string][]bundle.Spec{}, offline: map[string]bool{}}
		w.start()
		defer func() { w.stop() }()
		for cluster := range strings.FieldsSeq(clusters) {
			w.join(cluster)
		}
		w.wait(time.Minute)
		test(w)
		audit, err := w.Verify(w.ctx)
		require.NoError(t, err)
		assert.Empty(t, slices.Concat(audit.Damage.First, audit.Mismatches.First))
	})
}

type failOnError struct {
	slog.Handler
	t *testing.T
}

func (failOnError) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (h failOnError) Handle(_ context.Context, r slog.Record) error {
	for attr := range r.Attrs {
		h.t.Errorf("%s: %s", r.Message, attr)
	}
	return nil
}

func (w *world) start() {
	ctx, cancel := context.WithCancel(w.ctx)
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w.t, rollout.Run(ctx, w.Store.Store, slog.New(failOnError{t: w.t}))) })
	w.stop = func() {
		cancel()
		running.Wait()
	}
}

func (w *world) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) settle() { w.wait(time.Second) }

func (w *world) must(_ any, err error) {
	w.t.Helper()
	require.NoError(w.t, err)
	w.settle()
}

func (w *world) join(cluster string) {
	c := &v1alpha1.Cluster{}
	c.Name, c.Labels = cluster, map[string]string{"tier": cluster[:1]}
	_, err := w.CreateCluster(w.ctx, admin, c)
	require.NoError(w.t, err)
	w.connect(true, cluster)
}

func (w *world) editCluster(cluster string, edit func(*v1alpha1.Cluster)) {
	c, err := w.GetCluster(w.ctx, cluster)
	require.NoError(w.t, err)
	edit(c)
	w.must(w.UpdateCluster(w.ctx, admin, c))
}

func (w *world) relabel(cluster, tier string) {
	w.editCluster(cluster, func(c *v1alpha1.Cluster) { c.Labels["tier"] = tier })
}

func (w *world) setValues(cluster, values string) {
	w.editCluster(cluster, func(c *v1alpha1.Cluster) { c.Spec.Values = fixture.Parse[v1alpha1.Values](values) })
}

func (w *world) connect(online bool, clusters ...string) {
	for _, cluster := range clusters {
		p := store.Presence{Link: store.Online}
		if w.offline[cluster] = !online; !online {
			p = store.Presence{Link: store.Offline, Cause: store.CauseConnectionEnded}
		}
		w.must(nil, w.Transact(w.ctx, admin, func(tx *store.Tx) error { return tx.RecordPresence(cluster, p) }))
	}
}

func app(value string) workv1.ManifestWorkSpec {
	return fixture.Work("", fixture.ConfigMap("shop", "a", value))
}

func (w *world) try(spec string, work workv1.ManifestWorkSpec) (*v1alpha1.BundleSet, error) {
	set, err := w.UpdateSet(w.ctx, admin, fixture.Set(spec, work), false)
	if apierrors.IsNotFound(err) {
		return w.CreateSet(w.ctx, admin, fixture.Set(spec, work))
	}
	return set, err
}

func (w *world) apply(spec, value string) {
	w.t.Helper()
	w.must(w.try(spec, app(value)))
}

func valueOf(work workv1.ManifestWorkSpec) string {
	var manifest struct {
		Data map[string]string `json:"data"`
	}
	_ = json.Unmarshal(work.Workload.Manifests[0].Raw, &manifest)
	return manifest.Data["value"]
}

// receive has a cluster take and report all that is due. A value with "bad" fails to apply, and one with "slow" is not healthy.
func (w *world) receive(cluster string) (took bool) {
	for !w.offline[cluster] {
		spec, _, err := w.DueSpec(w.ctx, cluster, name)
		require.NoError(w.t, err)
		if spec == nil {
			break
		}
		w.got[cluster], took = append(w.got[cluster], *spec), true
		value := ""
		if !spec.IsDelete() {
			value = valueOf(spec.Work)
		}
		w.record(cluster, !strings.Contains(value, "bad"), !strings.Contains(value, "slow"))
	}
	return took
}

// record reports on the last spec that a cluster got.
func (w *world) record(cluster string, applied, healthy bool) {
	spec := w.got[cluster][len(w.got[cluster])-1]
	of := func(conditionType string, holds bool) metav1.Condition {
		c := metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: "Current", ObservedGeneration: int64(spec.Version)}
		if !holds {
			c.Status, c.Reason, c.Message = metav1.ConditionFalse, "InProgress", "not "+conditionType
		}
		return c
	}
	w.reports++
	report := store.Report{Version: spec.Version, Sequence: w.reports, Hash: "hash"}
	report.Status.Conditions = []metav1.Condition{of(workv1.WorkApplied, applied), of(bundle.ConditionHealthy, healthy)}
	require.NoError(w.t, w.Transact(w.ctx, admin, func(tx *store.Tx) error {
		b, err := tx.BundleByID(cluster, spec.ID)
		if err == nil && !b.Received {
			err = tx.RecordReceived(b, spec.Version)
		}
		if err != nil {
			return err
		} else if spec.IsDelete() {
			return tx.RecordDeleted(b, report)
		}
		return tx.RecordStatus(b, report)
	}))
}

func (w *world) canaryReports(healthy bool) {
	w.record("a1", true, healthy)
	w.settle()
}

func (w *world) deliver(clusters ...string) (took bool) {
	for _, cluster := range clusters {
		took = w.receive(cluster) || took
	}
	w.settle()
	return took
}

func (w *world) clusters() []string { return slices.Sorted(maps.Keys(w.offline)) }

// run delivers until nothing is due.
func (w *world) run() {
	for w.deliver(w.clusters()...) {
	}
}

// wants checks what the hub has for each cluster, in the order of their names. "-" is no bundle, and "x" a delete.
func (w *world) wants(want string) {
	w.t.Helper()
	var values []string
	for _, cluster := range w.clusters() {
		switch work, err := w.GetBundle(w.ctx, cluster, name); {
		case apierrors.IsNotFound(err):
			values = append(values, "-")
		case err != nil:
			w.t.Fatal(err)
		case work.DeletionTimestamp != nil:
			values = append(values, "x")
		default:
			values = append(values, valueOf(work.Spec))
		}
	}
	require.Equal(w.t, want, strings.Join(values, " "))
}

// seen returns the values that a cluster has received.
func (w *world) seen(cluster string) string {
	var values []string
	for _, spec := range w.got[cluster] {
		if spec.IsDelete() {
			values = append(values, "x")
		} else {
			values = append(values, valueOf(spec.Work))
		}
	}
	return strings.Join(values, " ")
}

func (w *world) status() v1alpha1.BundleSetStatus {
	set, err := w.GetSet(w.ctx, name)
	require.NoError(w.t, err)
	return set.Status
}

func (w *world) is(phase v1alpha1.Phase, message string) {
	w.t.Helper()
	status := w.status()
	require.Equal(w.t, phase, status.Phase, status.Message)
	require.Contains(w.t, status.Message, message)
}
