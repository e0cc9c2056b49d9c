package history

import (
	"context"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// manyManifests take too long to read, or to search the statuses of, for a page that someone waits for.
const manyManifests = 500

// Look returns a bundle as it is, or was at a point, and explains it unless it has no status there.
// The status has tokens for the values of Secrets; the manifests are as stored.
func Look(ctx context.Context, s *store.Store, scope store.Scope, at *store.Point, online bool) (store.Sight, *v1alpha1.Explanation, error) {
	sight, err := s.Sight(ctx, scope, at, Query{}.redactor(s).Status)
	if err != nil || !sight.Exists || sight.Compacted {
		return sight, nil, err
	}
	f := diagnose(sight.Standing, online || at != nil, nil) // The log does not know when the broker was down.
	if at != nil {
		f.Next = nil
	} else if !f.Healthy && len(sight.Current.Manifests) <= manyManifests {
		err = f.addPast(ctx, s, false)
	}
	return sight, &f.Explanation, err
}

// Survey visits the bundles of a cluster with the cause of each that is not healthy, which quotes no Secret.
func Survey(ctx context.Context, s *store.Store, cluster string, online bool, visit func(standing store.Standing, cause string)) error {
	redactor := Query{}.redactor(s)
	return s.Standings(ctx, store.Scope{Cluster: cluster}, func(standing store.Standing) {
		f := diagnose(standing, online, redactor)
		if f.Healthy {
			f.Cause = ""
		}
		visit(standing, f.Cause)
	})
}
