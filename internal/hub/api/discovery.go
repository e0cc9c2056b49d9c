package api

import (
	"net/http"
	"runtime"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/spokewire/spokewire/internal/process"
)

// routeDiscovery serves the documents by which clients find the resources.
func (s *server) routeDiscovery(mux *http.ServeMux, resources []resource) {
	serve := func(path string, document any) {
		handler := s.handleFor(anyRole, func(c call) error { return c.reply(http.StatusOK, document) })
		mux.Handle("GET "+path, handler)
		mux.Handle("GET "+path+"/{$}", handler)
	}
	kind := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

	groups := metav1.APIGroupList{TypeMeta: kind("APIGroupList")}
	for _, members := range byGroup(resources) {
		gv := members[0].gvk.GroupVersion()
		list := metav1.APIResourceList{TypeMeta: kind("APIResourceList"), GroupVersion: gv.String()}
		for _, r := range members {
			list.APIResources = append(list.APIResources, r.discovery())
		}
		serve(root(gv), list)
		if gv.Group == "" {
			serve("/api", metav1.APIVersions{TypeMeta: kind("APIVersions"), Versions: []string{gv.Version}})
			continue
		}
		only := metav1.GroupVersionForDiscovery{GroupVersion: gv.String(), Version: gv.Version}
		group := metav1.APIGroup{Name: gv.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only}
		groups.Groups = append(groups.Groups, group)
		group.TypeMeta = kind("APIGroup")
		serve("/apis/"+group.Name, group)
	}
	serve("/apis", groups)
	serve("/version", version.Info{
		GitVersion: process.Version(), GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
	})
}

// byGroup takes resources of which those of one group are adjacent.
func byGroup(resources []resource) (groups [][]resource) {
	for i, r := range resources {
		if i == 0 || r.gvk.Group != resources[i-1].gvk.Group {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r)
	}
	return groups
}

func (r resource) discovery() metav1.APIResource {
	verbs := metav1.Verbs{"get", "list", "watch"}
	if r.commands != nil {
		verbs = metav1.Verbs{"create", "delete", "get", "list", "patch", "update", "watch"}
	}
	return metav1.APIResource{
		Name: r.plural, SingularName: strings.ToLower(r.gvk.Kind), ShortNames: r.shortNames, Kind: r.gvk.Kind, Namespaced: r.namespaced, Verbs: verbs,
	}
}
