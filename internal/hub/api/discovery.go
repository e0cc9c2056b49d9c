package api

import (
	"net/http"
	"runtime"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/spokewire/spokewire/internal/process"
)

// routeDiscovery serves the documents by which clients find the resources. Each resource has a group of its own.
func (s *server) routeDiscovery(mux *http.ServeMux, resources []resource) {
	serve := func(path string, document any) {
		handler := s.handle(func(c call) error { return c.reply(http.StatusOK, document) })
		mux.Handle("GET "+path, handler)
		mux.Handle("GET "+path+"/{$}", handler)
	}
	typeMeta := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

	groups := metav1.APIGroupList{TypeMeta: typeMeta("APIGroupList")}
	for _, r := range resources {
		only := metav1.GroupVersionForDiscovery{GroupVersion: r.gvk.GroupVersion().String(), Version: r.gvk.Version}
		group := metav1.APIGroup{Name: r.gvk.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
		groups.Groups = append(groups.Groups, group)
		group.TypeMeta = typeMeta("APIGroup")
		serve("/apis/"+group.Name, group)
		serve("/apis/"+only.GroupVersion, metav1.APIResourceList{
			TypeMeta: typeMeta("APIResourceList"), GroupVersion: only.GroupVersion,
			APIResources: []metav1.APIResource{{
				Name: r.plural, SingularName: strings.ToLower(r.gvk.Kind), ShortNames: r.shortNames, Kind: r.gvk.Kind, Namespaced: r.namespaced,
				Verbs: metav1.Verbs{"create", "delete", "get", "list", "update", "watch"},
			}},
		})
	}
	serve("/apis", groups)
	serve("/api", metav1.APIVersions{TypeMeta: typeMeta("APIVersions"), Versions: []string{}})
	serve("/version", version.Info{
		GitVersion: process.Version(), GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	})
}
