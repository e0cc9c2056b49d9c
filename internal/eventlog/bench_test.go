package eventlog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// BenchmarkFleetChange is the log's share of one change to 10,000 clusters: four events for
// each with their rows, a read for each send, and three followers.
func BenchmarkFleetChange(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) {
		log, err := OpenSQLite(b.Context(), filepath.Join(b.TempDir(), "hub.db"))
		require.NoError(b, err)
		defer log.Close()
		benchmarkFleetChange(b, log)
	})
	b.Run("postgres", func(b *testing.B) { benchmarkFleetChange(b, openPostgres(b, newURL(b)).Log) })
}

func benchmarkFleetChange(b *testing.B, log *Log) {
	const clusterCount, perCommand, eventsPerCluster, followers = 10_000, 256, 4, 3
	var clusters []string
	for i := range clusterCount {
		clusters = append(clusters, fmt.Sprintf("edge-%d", i))
	}
	require.NoError(b, log.Update(b.Context(), func(tx Tx) error { return tx.PutBlob(Blob{Hash: "manifest", Data: make([]byte, 1000)}) }))

	var version int64
	for b.Loop() {
		g, ctx := errgroup.WithContext(b.Context())
		head := version * clusterCount
		for range followers {
			g.Go(func() error { return followUpTo(ctx, log, head, head+eventsPerCluster*clusterCount, func(Event) {}) })
		}
		for step := range eventsPerCluster {
			version++
			for some := range slices.Chunk(clusters, perCommand) {
				require.NoError(b, log.Update(ctx, func(tx Tx) error { return changeBundles(tx, some, version) }))
				if step == 0 {
					g.Go(func() error { return readSpecs(ctx, log, some) })
				}
			}
		}
		require.NoError(b, g.Wait())
	}
}

func changeBundles(tx Tx, clusters []string, version int64) error {
	for _, cluster := range clusters {
		e := event("bundle/"+cluster+"/shop", version, "changed")
		e.Data = bytes.Repeat([]byte{byte(version)}, 500)
		if _, err := tx.Append(e); err != nil {
			return err
		}
		for table, size := range map[string]int{"bundles": 1500, "summaries": 120, "due": 60} {
			if _, err := tx.Get(table, cluster); err != nil && !errors.Is(err, ErrNotFound) {
				return err
			}
			if err := tx.Put(table, cluster, bytes.Repeat([]byte{byte(version)}, size)); err != nil {
				return err
			}
		}
	}
	return nil
}

func readSpecs(ctx context.Context, log *Log, clusters []string) (err error) {
	for i := 0; err == nil && i < len(clusters); i++ {
		err = log.View(ctx, func(r Reader) error {
			_, rowErr := r.Get("bundles", clusters[i])
			_, blobErr := r.Blob("manifest")
			return errors.Join(rowErr, blobErr)
		})
	}
	return err
}

// followUpTo reads as a watcher does, until it has seen a number.
func followUpTo(ctx context.Context, log *Log, after, last int64, take func(Event)) error {
	for after < last {
		changed, before := log.Changed(), after
		if err := log.View(ctx, func(r Reader) error {
			events, err := r.Events(after, 256)
			for _, e := range events {
				take(e)
				after = e.Seq
			}
			return err
		}); err != nil {
			return err
		}
		if after == before {
			select {
			case <-changed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}
