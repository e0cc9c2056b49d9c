package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/specdiff"
)

// This file has what a person's commands on a bundle or a cluster do about a set.

// checkFree fails if a bundle is a set's to change. One that has diverged is a person's.
func (v view) checkFree(b *Bundle) error {
	if !b.isOwned() || b.Diverged != nil {
		return nil
	}
	set, err := v.set(b.Name)
	if err != nil || !set.Exists {
		return err
	}
	return apierrors.NewConflict(bundleResource, b.Name, fmt.Errorf(
		`it belongs to BundleSet %s; change the set, or this cluster's labels or values, or go back with "hub rollout undo %[1]s"`, b.Name))
}

// obstacleToTakeover says what a bundle that was written by hand would lose for good under a set's template. No one is there to confirm that.
func (v view) obstacleToTakeover(b *Bundle, f fitting) (string, error) {
	own, ownErr := v.joinSpec(b.Current)
	next, err := v.joinSpec(Revision{Manifests: f.Manifests, Options: f.bindings.FillOptions(f.Options)})
	if err := errors.Join(ownErr, err); err != nil {
		return "", err
	} else if err := fillManifests(next.Workload.Manifests, f.bindings); err != nil {
		return "", err
	}
	// Without a generation, it asks for no earlier version.
	pruned, err := specdiff.Prunes(&workv1.ManifestWork{Spec: own, Status: b.Report.Status}, &workv1.ManifestWork{Spec: next}, nil)
	if i := slices.IndexFunc(pruned, func(p specdiff.Pruned) bool { return p.Precious }); i >= 0 {
		return fmt.Sprintf("to take its bundle over would delete %s; add that to the template, or first orphan it or take it out of the bundle", pruned[i]), err
	}
	return "", err
}

// seatOf returns the set of a bundle's name, which need not exist.
func (v view) seatOf(b *Bundle) (*roster, seat, error) {
	set, setErr := v.set(b.Name)
	c, clusterErr := v.cluster(b.Cluster)
	site, err := v.site(c)
	return newRoster(set), seat{c, b, site}, errors.Join(setErr, clusterErr, err)
}

// overruleStray gives a stray the version that a set of its name has for the cluster.
func (t *Tx) overruleStray(b *Bundle) error {
	r, s, err := t.seatOf(b)
	if err != nil {
		return err
	} else if !r.set.Exists || r.set.Deleting || !s.cluster.isSelectedBy(r.selector) {
		return apierrors.NewConflict(bundleResource, b.Name, errors.New("the hub has no version of it; apply the bundle again to keep it, or delete it"))
	}
	o := cmp.Or(r.set.Stable, r.set.Target)
	if f, err := r.templates.fit(t.view, o, s.site); err != nil {
		return err
	} else if f.misfit != nil {
		return apierrors.NewConflict(bundleResource, b.Name, f.misfit)
	}
	return r.place(t, s, o)
}

// leaveSet readies a set's bundle for the removal of its cluster, which then gets no revision on trial, and misses no orphaning.
func (t *Tx) leaveSet(b *Bundle) error {
	if !b.isOwned() || b.Diverged != nil {
		return nil
	}
	r, s, err := t.seatOf(b)
	if err == nil {
		err = r.revertProvisional(t, s)
	}
	if err != nil {
		return err
	}
	return r.protect(t, s, r.set.Target.Revision+1)
}
