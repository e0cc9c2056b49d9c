package store

import (
	"context"
	"errors"
	"strings"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/internal/redact"
)

const (
	// sealedKey is in metaTable once the log has nothing in the clear that format 6 encrypts.
	sealedKey = "sealed"
	// blobsPerRead bounds the memory, since one may have megabytes.
	blobsPerRead = 32
)

// sealAll encrypts what an earlier release has written. Each transaction leaves a log that verifies, and after a crash it starts again.
func (s *Store) sealAll(ctx context.Context) error {
	sealed, err := read(ctx, s, func(v view) (bool, error) { return load[bool](v, metaTable, sealedKey) })
	if sealed || (err != nil && !errors.Is(err, errUnreadable)) {
		return err
	}
	// This write raises the format, so that no older replica adds anything behind the pass.
	if err := s.Transact(ctx, Request{}, func(tx *Tx) error { return tx.owePurge(eventlog.Everything) }); err != nil {
		return err
	}
	if err := inPages(ctx, s, (*Tx).sealBlobs); err != nil {
		return err
	}
	if err := inPages(ctx, s, (*Tx).sealStatuses); err != nil {
		return err
	}
	return s.Transact(ctx, Request{}, func(tx *Tx) error {
		// Again, since another replica may have purged meanwhile.
		return errors.Join(tx.owePurge(eventlog.Everything), tx.save(metaTable, sealedKey, true))
	})
}

// inPages gives each page a transaction, until one returns the place where it began.
func inPages[T comparable](ctx context.Context, s *Store, page func(tx *Tx, after T) (T, error)) error {
	for after := *new(T); ; {
		next, err := write(ctx, s, Request{}, func(tx *Tx) (T, error) { return page(tx, after) })
		if err != nil || next == after {
			return err
		}
		after = next
	}
}

func (t *Tx) sealBlobs(after string) (string, error) {
	blobs, err := t.reader.BlobsAfter(after, blobsPerRead)
	if err != nil {
		return after, err
	}
	for _, blob := range blobs {
		if after = blob.Hash; blob.Encoding != plainEncoding || isManifestWithoutSecret(blob.Data) {
			continue
		}
		blob.Encoding = toBeSealed
		if err := errors.Join(t.log.RemoveBlob(blob.Hash), t.putBlobs([]eventlog.Blob{blob})); err != nil {
			return after, err
		}
	}
	return after, nil
}

// isManifestWithoutSecret tells by the content what a blob is for. Values have no object in them, and kubectl's annotation is one of the hub's own kinds.
func isManifestWithoutSecret(data []byte) bool {
	var head struct {
		APIVersion string    `json:"apiVersion"`
		Metadata   *struct{} `json:"metadata"`
	}
	if redact.MayHoldSecret(data) || quickjson.Unmarshal(data, &head) != nil || head.APIVersion == "" || head.Metadata == nil {
		return false
	}
	group, _, _ := strings.Cut(head.APIVersion, "/")
	return group != v1alpha1.GroupVersion.Group && group != v1alpha1.BundleKind.Group
}

// sealStatuses passes over a damaged event, which must not get a new checksum.
func (t *Tx) sealStatuses(after int64) (int64, error) {
	events, err := t.reader.Events(after, eventsPerRead)
	damage, isDamaged := errors.AsType[eventlog.DamageError](err)
	if err != nil && !isDamaged {
		return after, err
	}
	for _, e := range events {
		if after = e.Seq; isReport(e) && redact.MayHoldSecret(e.Data) {
			if err := t.sealEvent(e); err != nil {
				return after, err
			}
		}
	}
	return max(after, damage.Seq), nil
}

func (t *Tx) sealEvent(e eventlog.Event) error {
	var r Report
	if err := decode(e, &r); err != nil || r.Whole != "" {
		return err
	}
	r, err := t.sealReport(r, e.Stream, e.Version)
	if err != nil || r.Whole == "" {
		return err
	}
	if e.Data, err = marshalPayload(r); err != nil {
		return err
	}
	if err := t.log.Rewrite(e); err != nil {
		return err
	}
	// Neither kind of damage kept the earlier release from starting, and "hub log verify" names both.
	if err = t.sealRow(e, r); errors.Is(err, errUnreadable) || errors.As(err, new(eventlog.DamageError)) {
		return nil
	}
	return err
}

// sealRow does the same to the bundle's projection, if that has the event's status.
func (t *Tx) sealRow(e eventlog.Event, r Report) error {
	key := strings.TrimPrefix(e.Stream, bundleStream)
	b, err := t.bundle(splitKey(key))
	if err != nil || !b.ReportedAt.Equal(e.Time) {
		return err
	}
	last, err := t.reader.Latest(e.Stream, []string{BundleReported, BundleDeleted}, present)
	if err != nil || last[len(last)-1].Seq != e.Seq {
		return err
	}
	b.Report.Status, b.Report.Whole = r.Status, r.Whole
	return t.saveBundle(key, b)
}
