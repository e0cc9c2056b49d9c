package kube

import (
	"hash/maphash"

	"k8s.io/apimachinery/pkg/labels"
)

// maxSightings keeps them under a megabyte for each feed, however large the cluster.
const maxSightings = 1 << 16

// sightings has a hash of each name and label that a feed has met, and so can tell what it has
// not. Nil knows nothing, which is also what comes of too many.
type sightings map[uint32]struct{}

var sightingSeed = maphash.MakeSeed()

func hashOf(namespace string, c clue) uint32 {
	return uint32(maphash.Comparable(sightingSeed, [2]string{namespace, string(c)})) //nolint:gosec // Half of it will do.
}

func (s *sightings) note(namespace, name string, set labels.Set) {
	if *s == nil || len(*s) >= maxSightings {
		*s = nil
		return
	}
	(*s)[hashOf(namespace, nameClue(name))] = struct{}{}
	for key, value := range set {
		(*s)[hashOf(namespace, labelClue(key, value))] = struct{}{}
	}
}

// lacks reports whether nothing in the namespace has had one of the clues.
func (s sightings) lacks(namespace string, clues ...clue) bool {
	for _, c := range clues {
		if _, met := s[hashOf(namespace, c)]; s != nil && !met {
			return true
		}
	}
	return false
}
