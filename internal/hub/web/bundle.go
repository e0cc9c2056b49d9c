package web

import (
	"context"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const shownConditions = 50

type bundlePage struct {
	Here   address
	Bundle *bundleRow
	// State is one word for all of it.
	State     string
	Exists    bool
	Manifests int
	// Moment is zero in the present.
	Moment v1alpha1.Moment
	// Trouble is nil if it is healthy, or has no status.
	Trouble    *v1alpha1.Explanation
	Conditions some[metav1.Condition]
	Timeline   timeline
	// One of these is set.
	Objects *objectList
	Object  *objectDetail
	Changes *changes
}

func (d *Dashboard) bundle(ctx context.Context, v visit) (page, error) {
	at, err := v.here.number("at", 64)
	if err != nil {
		return page{}, err
	}
	var point *store.Point
	if at != 0 {
		point = &store.Point{Seq: at}
	}
	sight, explanation, err := history.Look(ctx, d.config.Store, v.scope, point, d.config.Online())
	if err != nil {
		return page{}, err
	}
	p := bundlePage{
		Here: v.here, Bundle: newBundleRow(sight.Standing, ""), State: stateOf(sight, explanation),
		Exists: sight.Exists, Moment: sight.Moment,
	}
	if sight.Exists {
		p.Manifests = len(sight.Spec.Workload.Manifests)
	}
	if explanation != nil && !explanation.Healthy {
		p.Trouble = explanation
	}
	if sight.Compacted {
		p.Bundle.Reported = time.Time{}
	} else if sight.Exists {
		p.Conditions = firstOf(sight.Status.Conditions, shownConditions)
	}
	switch view := v.here.Get("view"); {
	case view == "changes":
		p.Changes, err = d.changes(ctx, v, sight)
	case view != "":
		err = apierrors.NewBadRequest(fmt.Sprintf("a bundle has no view %.40q", view))
	case v.here.Get("object") != "":
		p.Object, err = d.objectDetail(sight, v.here.Get("object"))
	default:
		p.Objects, err = listObjects(sight, v.here)
	}
	if err == nil {
		p.Timeline, err = d.timeline(ctx, v, at, sight)
	}
	return page{template: "bundle", Title: v.scope.Bundle + " · " + v.scope.Cluster, Body: p}, err
}

// stateOf uses the words of the lists' filters where one fits.
func stateOf(sight store.Sight, explanation *v1alpha1.Explanation) string {
	words, counts := newBundleRow(sight.Standing, ""), sight.Counts()
	switch {
	case !sight.Exists && sight.Events == 0:
		return "Not yet created"
	case !sight.Exists:
		return "Deleted"
	case explanation == nil, counts.Diverged > 0, sight.Current.Delete:
		return words.Applied
	case explanation.Healthy:
		return "Healthy"
	case sight.Presence.Link == store.Offline:
		return words.Health
	case counts.Behind > 0:
		return "Behind"
	case counts.Unhealthy > 0:
		return "Unhealthy"
	}
	return "Unknown"
}

// advice is a next step, with the command that it may end in set apart.
type advice struct{ Text, Command string }

// Advice returns the next steps of the trouble.
func (p bundlePage) Advice() (all []advice) {
	for _, next := range p.Trouble.Next {
		if text, command, found := strings.Cut(next, ": hub "); found {
			all = append(all, advice{text + ":", "hub " + command})
		} else {
			all = append(all, advice{Text: next})
		}
	}
	return all
}
