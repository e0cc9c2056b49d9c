package store

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// draft is a valid ManifestWork, taken apart for the log before the transaction begins.
type draft struct {
	metadata metadata
	revision Revision
	blobs    []eventlog.Blob
}

func (s *Store) newDraft(want *workv1.ManifestWork) (draft, error) {
	spec := bundle.Spec{Header: bundle.Header{Name: want.Name, Labels: want.Labels}, Work: *want.Spec.DeepCopy()}
	bundle.Default(&spec.Work)
	errs := slices.Concat(bundle.Validate(spec), bundle.ValidateRules(want.Spec),
		validateMetadata(want), refuseMarks(want.Spec, nil))
	if err := invalidObject(v1alpha1.BundleKind, want.Name, errs); err != nil {
		return draft{}, err
	}
	m, metadataBlobs := s.key.splitMetadata(want)
	revision, blobs, err := s.key.splitSpec(spec.Work)
	revision.Labels = want.Labels
	return draft{m, revision, append(blobs, metadataBlobs...)}, err
}

func (r Revision) sameSpec(other Revision) bool {
	return slices.Equal(r.Manifests, other.Manifests) && r.Values == other.Values && equality.Semantic.DeepEqual(r.Options, other.Options)
}

// isShownAs compares a version that was written by hand with the bundle's as the API shows it, filled in.
func (v view) isShownAs(b *Bundle, written Revision) (bool, error) {
	if b.Current.Values == "" {
		return written.sameSpec(b.Current), nil
	}
	work, err := v.joinSpec(b.Current)
	if err != nil {
		return false, err
	}
	shown, _, err := v.key.splitSpec(work)
	return written.sameSpec(shown), err
}
