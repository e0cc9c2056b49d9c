package web

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/test/fixture"
)

func siteScope(i int) store.Scope {
	return store.Scope{Cluster: fmt.Sprintf("site-%05d", i), Bundle: "shop"}
}

// addSites gives each cluster three labels and a bundle. One in 50 is unhealthy, and one in 100 offline.
func (h *hub) addSites(sites int) {
	const writers = 50 // They share commits.
	var all sync.WaitGroup
	for first := range writers {
		all.Go(func() {
			for i := first; i < sites; i += writers {
				scope, health, link := siteScope(i), healthy, store.Online
				if i%50 == 7 {
					health = "Healthy False InProgress Available: 1/2"
				} else if i%100 == 13 {
					link = store.Offline
				}
				h.addCluster(scope.Cluster, map[string]string{"region": fmt.Sprint("r", i%20), "ring": fmt.Sprint(i % 4), "env": "production"})
				h.put(scope, fixture.ConfigMap("shop", "a", "1"))
				h.report(scope, conditions(applied, health))
				h.setLink(scope.Cluster, link)
			}
		})
	}
	all.Wait()
}

// putLarge makes a version of "shop" with 5,000 manifests and nearly 8 MiB, and reports on each.
func (h *hub) putLarge(value string) {
	manifests, entries := make([]string, 5000), make([]workv1.ManifestCondition, 5000)
	for i := range manifests {
		name := fmt.Sprint("settings-", i)
		manifests[i] = fixture.ConfigMap("shop", name, strings.Repeat(value, 1500))
		entries[i] = entry("ConfigMap", name, applied, healthy, "Available True ResourceAvailable Resource is available")
	}
	h.put(shop, manifests...)
	h.report(shop, conditions(applied, healthy), entries...)
}

func BenchmarkFleetOf10000(b *testing.B) {
	h := newHub(b)
	h.addSites(10_000)
	b.Run("FirstLook", func(b *testing.B) {
		for b.Loop() {
			h.dashboard.index = &index{store: h.Store.Store}
			h.html("/ui/")
		}
	})
	for name, path := range map[string]string{"Page": "/ui/", "Search": "/ui/?q=site-0+region%3Dr7&show=unhealthy"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h.html(path)
			}
		})
	}
	b.Run("After100Statuses", func(b *testing.B) {
		for round := 0; b.Loop(); round++ {
			b.StopTimer()
			for i := range 100 {
				h.report(siteScope((100*round+i)%10_000), conditions(applied, "Healthy False Failed It has failed"))
			}
			b.StartTimer()
			h.html("/ui/")
		}
	})
}

func BenchmarkBundleOf5000(b *testing.B) {
	h := newHub(b)
	for _, value := range []string{"a", "b", "c", "d"} {
		h.putLarge(value)
	}
	for name, query := range map[string]string{"Objects": "", "Changes": "?view=changes", "Past": fmt.Sprint("?at=", h.head()-3)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				h.html(shopPath + query)
			}
		})
	}
}
