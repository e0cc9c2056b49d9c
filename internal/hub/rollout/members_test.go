package rollout_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

const tierA = "clusterSelector: {matchLabels: {tier: a}}"

func TestBundlesFollowClustersThatJoinLeaveAndAreRelabelled(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.apply(tierA, "v1")
		w.run()
		w.join("a2")
		w.relabel("b1", "a")
		w.relabel("a1", "b")
		w.wants("x v1 v1")
		w.run()

		w.must(w.DeleteCluster(w.ctx, admin, "a2", v1alpha1.Wipe, store.Preconditions{}))
		w.run()
		w.wants("- - v1")
		w.is(v1alpha1.Complete, "1 of 1 healthy")

		w.must(w.DeleteSet(w.ctx, admin, name, store.Preconditions{}))
		w.wants("- - x")
		_, err := w.GetSet(w.ctx, name)
		assert.True(t, apierrors.IsNotFound(err), err)
	})
}

func TestARelabelThatIsTakenBackSparesASiteThatWasAway(t *testing.T) {
	const soaking = tierA + "\nrollout: {soak: 1h, maxConcurrency: 1}"
	for _, test := range []struct{ name, stable, spec, seen string }{
		{"at the stable revision", "", tierA, "v2 v2"},
		{"before there is one", "", soaking, "v2 v2"},
		{"ahead of it", "v1", soaking, "v1 v2 v2"},
	} {
		t.Run(test.name, func(t *testing.T) {
			inWorld(t, "a1", func(w *world) {
				if test.stable != "" {
					w.rolledOut()
				}
				w.apply(test.spec, "v2")
				w.run()
				w.connect(false, "a1")
				w.relabel("a1", "b")
				w.relabel("a1", "a")
				w.wants("v2")
				w.connect(true, "a1")
				w.run()
				assert.Equal(t, test.seen, w.seen("a1"))
			})
		})
	}
}

func TestAJoinerGetsWhatItsStageHasReached(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.rolledOut()
		w.apply(staged("maxConcurrency: 1"), "v2")
		w.deliver("a1")
		w.join("a2")
		w.join("b2")
		w.wants("v2 v2 v2 v1")
	})
}

func TestAMissingValueFailsThatClusterAlone(t *testing.T) {
	inWorld(t, "a1 a2 b1", func(w *world) {
		w.rolledOut()
		w.setValues("a2", "v: two")
		w.setValues("b1", "v: 3")
		w.apply(staged(""), "${spokewire:name}-${spokewire:values.v}")
		w.run()
		w.wants("v1 a2-two b1-3")
		w.is(v1alpha1.Complete, "2 of 3 healthy, 1 blocked")
		blocked := v1alpha1.Member{Cluster: "a1", Stage: "canary", State: v1alpha1.MemberBlocked, Revision: 1, Message: "values.v is missing"}
		assert.Equal(t, []v1alpha1.Member{blocked}, w.status().Problems)
		members, err := rollout.Members(w.ctx, w.Store.Store, name)
		require.NoError(t, err)
		assert.Equal(t, blocked, members.Items[0])

		w.setValues("a1", "v: one")
		w.setValues("a2", "{v: two, unused: x}")
		w.setValues("b1", "")
		w.run()
		w.wants("a1-one a2-two b1-3")
		assert.Equal(t, "v1 a2-two", w.seen("a2"))
	})
}

func TestNewValuesDoNotJumpTheStages(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		const defaults = "\ntemplate: {defaults: {v: x}}"
		w.apply(defaults, "v1${spokewire:values.v}")
		w.run()
		w.apply(staged("")+defaults, "v2${spokewire:values.v}")
		w.setValues("b1", "v: z")
		w.wants("v2x v1z")
	})
}

func TestManifestsAreStoredOnceHoweverTheClustersDiffer(t *testing.T) {
	inWorld(t, "a1 a2 a3 a4", func(w *world) {
		blobs := func() int {
			audit, err := w.Verify(w.ctx)
			require.NoError(t, err)
			return audit.Manifests
		}
		w.apply("", "v1 ${spokewire:name}")
		before := blobs()
		w.apply("", "v2 ${spokewire:name}")
		w.wants("v2 a1 v2 a2 v2 a3 v2 a4")
		assert.Equal(t, before+2, blobs(), "the manifest and the template")
	})
}

func TestASetTakesOverOnlyABundleThatIsHandedToIt(t *testing.T) {
	inWorld(t, "a1 a2", func(w *world) {
		own := fixture.ManifestWork("a1", name, app("mine"))
		w.must(w.CreateBundle(w.ctx, admin, own))
		w.apply("rollout: {}", "v1")
		w.wants("mine v1")
		assert.Contains(t, w.status().Problems[0].Message, "hand it over with the label spokewire.io/bundle-set=shop")

		own.Labels = map[string]string{v1alpha1.SetLabel: name}
		w.must(w.UpdateBundle(w.ctx, admin, own))
		w.wants("v1 v1")
		w.receive("a2")
		w.record("a2", false, false)
		w.settle()
		w.wants("mine v1")
	})
}

func TestASetTakesOverNoBundleThatWouldLoseAVolume(t *testing.T) {
	inWorld(t, "a1", func(w *world) {
		const claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {namespace: shop, name: %q}}"
		own := fixture.ManifestWork("a1", name, fixture.Work("", fixture.ConfigMap("shop", "a", "mine"), fmt.Sprintf(claim, "a1")))
		own.Labels = map[string]string{v1alpha1.SetLabel: name}
		w.must(w.CreateBundle(w.ctx, admin, own))
		w.apply("", "v1")
		w.wants("mine")
		assert.Contains(t, w.status().Problems[0].Message, "would delete PersistentVolumeClaim shop/a1")

		w.must(w.try("", fixture.Work("", fixture.ConfigMap("shop", "a", "v2"), fmt.Sprintf(claim, "${spokewire:name}"))))
		w.wants("v2")
	})
}

func TestASetsBundleIsNotEditedByHand(t *testing.T) {
	inWorld(t, "a1", func(w *world) {
		w.apply("", "v1 ${spokewire:name}")
		w.apply("", "v2 ${spokewire:name}")
		work, err := w.GetBundle(w.ctx, "a1", name)
		require.NoError(t, err)
		work.Annotations, work.ResourceVersion = map[string]string{"note": "fine"}, ""
		w.must(w.UpdateBundle(w.ctx, admin, work))

		work.Spec = app("mine")
		_, updated := w.UpdateBundle(w.ctx, admin, work)
		_, deleted := w.DeleteBundle(w.ctx, admin, "a1", name, store.Preconditions{})
		_, rolledBack := w.Rollback(w.ctx, admin, "a1", name, 0)
		for _, err := range []error{updated, deleted, rolledBack} {
			assert.ErrorContains(t, err, "belongs to BundleSet shop")
		}
	})
}

func TestADivergedBundleWaitsForAPerson(t *testing.T) {
	inWorld(t, "a1 a2", func(w *world) {
		w.must(nil, w.Transact(w.ctx, admin, func(tx *store.Tx) error {
			_, err := tx.RecordFound(bundle.Header{Cluster: "a1", Name: name, ID: bundle.ResourceID(fixture.Source, "a1", name)}, store.Holding{Version: 7})
			return err
		}))
		w.rolledOut()
		w.is(v1alpha1.Complete, "1 blocked")
		w.must(w.Overrule(w.ctx, admin, "a1", name, store.Preconditions{}))
		w.run()
		w.is(v1alpha1.Complete, "2 of 2 healthy")
		assert.EqualValues(t, 8, w.got["a1"][0].Version)
	})
}

func TestAClusterThatSkipsARevisionStillGetsItsOrphaning(t *testing.T) {
	orphans := func(spec bundle.Spec) bool {
		return spec.Work.DeleteOption != nil && spec.Work.DeleteOption.PropagationPolicy == workv1.DeletePropagationPolicyTypeOrphan
	}
	for next, then := range map[string]func(*world){
		"v3":     func(w *world) { w.must(w.try(staged(""), fixture.Work("", fixture.ConfigMap("shop", "other", "v3")))) },
		"x":      func(w *world) { w.must(w.DeleteSet(w.ctx, admin, name, store.Preconditions{})) },
		"x wipe": func(w *world) { w.must(w.DeleteCluster(w.ctx, admin, "b1", v1alpha1.Wipe, store.Preconditions{})) },
	} {
		t.Run(next, func(t *testing.T) {
			inWorld(t, "a1 b1", func(w *world) {
				w.rolledOut()
				w.must(w.try(staged(""), fixture.Work(fixture.Orphan, fixture.ConfigMap("shop", "a", "bad"))))
				w.run()
				then(w)
				w.run()
				require.Equal(t, "v1 v1 "+strings.Fields(next)[0], w.seen("b1"))
				assert.True(t, orphans(w.got["b1"][1]))
			})
		})
	}
}

func TestARevisionOnTrialIsNotKeptForALaterOneToWaitBehind(t *testing.T) {
	for how, leave := range map[string]func(*world){
		"relabel": func(w *world) { w.relabel("a2", "b") },
		"detach":  func(w *world) { w.must(w.DeleteCluster(w.ctx, admin, "a2", v1alpha1.Detach, store.Preconditions{})) },
	} {
		t.Run(how, func(t *testing.T) {
			inWorld(t, "a1 a2", func(w *world) {
				w.rolledOut()
				w.connect(false, "a2")
				w.must(w.try(tierA+"\nrollout: {}", fixture.Work(fixture.Orphan, fixture.ConfigMap("shop", "a", "bad"))))
				leave(w)
				w.run()
				w.is(v1alpha1.Halted, "")
				w.connect(true, "a2")
				w.run()
				assert.Regexp(t, `^v1( v1)+ x$`, w.seen("a2"))
			})
		})
	}
}

func TestAWideRemovalNeedsAConfirmation(t *testing.T) {
	inWorld(t, "a1 a2 a3 b1 c1 c2 c3 c4", func(w *world) {
		w.rolledOut()
		w.apply("clusterSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [b]}]}", "v1")
		narrow := fixture.Set(tierA+"\nmaxRemoval: 100", app("v1"))
		narrow.Annotations = map[string]string{v1alpha1.ConfirmRemovalAnnotation: "1"} // It was for an earlier edit.
		_, err := w.UpdateSet(w.ctx, admin, narrow, false)
		require.ErrorContains(t, err, `from 4 of its 7 clusters (c1, c2, c3, c4), and maxRemoval is 25%; if that is meant, add the annotation spokewire.io/confirm-removal: "2"`)
		w.settle()
		w.wants("v1 v1 v1 x v1 v1 v1 v1")

		narrow.Annotations[v1alpha1.ConfirmRemovalAnnotation] = "2"
		w.must(w.UpdateSet(w.ctx, admin, narrow, false))
		w.wants("v1 v1 v1 x x x x x")
	})
}

func TestAPlanForASetThatHasChangedIsNotStored(t *testing.T) {
	inWorld(t, "a1", func(w *world) {
		w.stop()
		w.apply("", "v1")
		roll, err := w.ReadRoll(w.ctx, name)
		require.NoError(t, err)
		plan := rollout.Decide(roll.Set, roll.Members, rollout.Clock{Now: time.Now()}).Plan
		w.must(w.Pause(w.ctx, admin, name))
		require.ErrorIs(t, w.Enact(w.ctx, admin, roll.Set, plan), store.ErrOutdated)
		w.wants("-")
	})
}

func TestAWatchAndRetentionSeeASetAsItWas(t *testing.T) {
	inWorld(t, "a1 b1", func(w *world) {
		w.rolledOut()
		w.apply(staged(""), "bad")
		w.run()
		var phases []string
		for after, next := int64(0), int64(1); next != after; {
			var changes []store.Change
			var err error
			after = next
			changes, next, err = w.Changes(w.ctx, store.Query{Kind: store.Sets}, after)
			require.NoError(t, err)
			for _, c := range changes {
				status := c.Object.(*v1alpha1.BundleSet).Status
				phases = append(phases, fmt.Sprint(status.Revision, " ", status.Phase))
				assert.Equal(t, status.Phase == v1alpha1.Halted, status.Clusters.Failed > 0, "a phase comes with its counts")
				if status.Phase == v1alpha1.Complete {
					assert.Equal(t, "2 of 2 healthy", status.Message)
				}
			}
		}
		assert.Equal(t, []string{"1 Progressing", "1 Complete", "2 Progressing", "2 Halted"}, slices.Compact(phases))

		before := w.status()
		removed, _, err := w.Compact(w.ctx, time.Now(), 0)
		require.NoError(t, err)
		assert.Positive(t, removed)
		assert.Equal(t, before, w.status())
	})
}

func TestABadSetIsRefusedByItsField(t *testing.T) {
	inWorld(t, "", func(w *world) {
		for want, set := range map[string]*v1alpha1.BundleSet{
			"spec.rollout.maxConcurrency":     fixture.Set(`rollout: {maxConcurrency: "0%"}`, app("")),
			"spec.rollout.maxFailures":        fixture.Set(`rollout: {maxFailures: "3"}`, app("")),
			"spec.maxRemoval":                 fixture.Set(`maxRemoval: -1`, app("")),
			"spec.rollout.progressDeadline":   fixture.Set(`rollout: {progressDeadline: 0s}`, app("")),
			`soak: Invalid value: "5"`:        fixture.Set(`rollout: {soak: 5}`, app("")),
			`soak: Invalid value: "-1m"`:      fixture.Set(`rollout: {soak: -1m}`, app("")),
			"spec.rollout.stages[0].selector": fixture.Set(`rollout: {stages: [{name: a}, {name: b}]}`, app("")),
			"spec.rollout.stages[1].name":     fixture.Set(`rollout: {stages: [{name: a, selector: {matchLabels: {a: b}}}, {name: a}]}`, app("")),
			"spec.clusterSelector.matchExpr":  fixture.Set(`clusterSelector: {matchExpressions: [{key: a, operator: Is}]}`, app("")),
			"spec.template.defaults[a]":       fixture.Set(`template: {defaults: {a: 1.5}}`, app("")),
			"ttlSecondsAfterFinished":         fixture.Set("", fixture.Work("deleteOption: {ttlSecondsAfterFinished: 1}", fixture.ConfigMap("a", "a", ""))),

			"spec.template.spec.workload.manifests: Required":             fixture.Set("", fixture.Work("")),
			"spec.template.spec.workload.manifests[0].data.value":         fixture.Set("", app("${spokewire:nam}")),
			"spec.template.spec.workload.manifests[0].metadata.namespace": fixture.Set("", fixture.Work("", fixture.ConfigMap("A_${spokewire:name}", "a", ""))),
		} {
			_, err := w.CreateSet(w.ctx, admin, set)
			require.ErrorContains(t, err, want)
		}
		set := fixture.Set("", fixture.Work("", fixture.ConfigMap("${spokewire:labels.example.com/team}", "${spokewire:labels.example.com/app}", "")))
		set.Spec.ClusterSelector = nil
		_, err := w.CreateSet(w.ctx, admin, set)
		assert.EqualError(t, err, `BundleSet.spokewire.io "shop" is invalid: spec.clusterSelector: Required value: write {} to select every cluster`)
	})
}
