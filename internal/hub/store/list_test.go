package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
)

func TestPagesOfAnySizeHoldEachSelectedObjectOnce(t *testing.T) {
	s := storetest.New(t)
	var want []string
	var g errgroup.Group
	for i := range 600 { // More than one read takes.
		cluster := &v1alpha1.Cluster{}
		if cluster.Name = fmt.Sprintf("c%03d", i); i%7 == 0 {
			cluster.Labels, want = map[string]string{"chosen": "yes"}, append(want, cluster.Name)
		}
		g.Go(func() error {
			_, err := s.CreateCluster(t.Context(), storetest.Admin, cluster)
			return err
		})
	}
	require.NoError(t, g.Wait())

	q := store.Query{Kind: store.Clusters, Labels: labels.SelectorFromSet(labels.Set{"chosen": "yes"})}
	for limit, wantPages := range map[int64]int{0: 1, 30: 3, 43: 2, 85: 2, 86: 1} {
		var names []string
		pages := 0
		for from := (store.Cursor{}); pages == 0 || from.After != ""; pages++ {
			page, err := s.ListPage(t.Context(), q, from, limit)
			require.NoError(t, err)
			for _, o := range page.Objects {
				names = append(names, o.GetName())
			}
			from = page.Next
		}
		assert.Equal(t, want, names, limit)
		assert.Equal(t, wantPages, pages, limit)
	}
}

func TestAnUpdateIsOutdatedByAnEditButNotByAStatus(t *testing.T) {
	s := storetest.New(t)
	s.Put("shop", "", "1")
	update := func(basis store.Request, keepVersion bool) error {
		want := get(t, s)
		if want.ResourceVersion = ""; keepVersion {
			want.ResourceVersion = basis.Basis.GetResourceVersion()
		}
		_, err := s.UpdateBundle(t.Context(), basis, want)
		return err
	}
	read := store.Request{Basis: get(t, s)}
	asAgent(t, s, func(tx *store.Tx, b *store.Bundle) error { return tx.RecordStatus(b, store.Report{Version: 1}) })
	require.NoError(t, update(read, false))
	require.ErrorIs(t, update(read, true), store.ErrOutdated)
	s.Put("shop", "", "2")
	require.ErrorIs(t, update(read, false), store.ErrOutdated)
}
