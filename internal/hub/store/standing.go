package store

import (
	"context"
	"slices"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Standing is all that the hub knows of a bundle now, but for its manifests.
type Standing struct {
	*Bundle
	Presence  Presence
	Enrolment Enrolment
	// Status is the one that the API shows.
	Status workv1.ManifestWorkStatus
	// Withdrawn means that its set holds the version back.
	Withdrawn bool
}

// Standings visits the bundles of a scope, by cluster and name. A scope with only a bundle has those of that name.
func (s *Store) Standings(ctx context.Context, scope Scope, visit func(Standing)) error {
	_, err := read(ctx, s, func(v view) (struct{}, error) {
		clusters, err := loadAll[*cluster](v, clustersTable, scope.Cluster)
		clusters = slices.DeleteFunc(clusters, func(c *cluster) bool { return !c.Exists || (scope.Cluster != "" && c.Name != scope.Cluster) })
		if err == nil && scope.Cluster != "" && len(clusters) == 0 {
			err = notFound(`cluster %q not found; "hub cluster list" lists them`, scope.Cluster)
		}
		for i := 0; err == nil && i < len(clusters); i++ {
			var bundles []*Bundle
			bundles, err = loadAll[*Bundle](v, bundlesTable, bundleKey(clusters[i].Name, scope.Bundle))
			for _, b := range bundles {
				if b.Exists && (scope.Bundle == "" || b.Name == scope.Bundle) {
					withdrawn, err := v.isWithdrawn(b)
					if err == nil {
						b, err = v.withWholeStatus(b)
					}
					if err != nil {
						return struct{}{}, err
					}
					visit(Standing{b, clusters[i].Presence, clusters[i].Enrolment, b.status(clusters[i]), withdrawn})
				}
			}
		}
		return struct{}{}, err
	})
	return err
}
