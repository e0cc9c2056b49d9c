package api

import (
	"net/http"
	"strings"

	"github.com/spokewire/spokewire/internal/hub/api/openapi"
)

// routeOpenAPI describes the resources that can be written. kubectl reads that before every write, and for "explain".
func (s *server) routeOpenAPI(mux *http.ServeMux, resources []resource) {
	index := openapi.Index{Paths: map[string]openapi.Location{}}
	for _, members := range byGroup(resources) {
		if members[0].commands == nil {
			continue
		}
		described := make([]openapi.Resource, len(members))
		for i, r := range members {
			d := &described[i]
			d.Kind = r.gvk
			d.Everywhere, d.Collection, d.Item = r.paths()
		}
		path := root(members[0].gvk.GroupVersion())
		index.Paths[strings.TrimPrefix(path, "/")] = openapi.Location{ServerRelativeURL: "/openapi/v3" + path}
		mux.Handle("GET /openapi/v3"+path, s.handleFor(anyRole, func(c call) error {
			document, err := openapi.V3(described)
			if err != nil {
				return err
			}
			return c.reply(http.StatusOK, document)
		}))
	}
	mux.Handle("GET /openapi/v3", s.handleFor(anyRole, func(c call) error { return c.reply(http.StatusOK, index) }))
	mux.Handle("GET /openapi/v2", s.handleFor(anyRole, func(c call) error {
		contentType, document, err := openapi.V2(strings.Contains(c.Request.Header.Get("Accept"), "protobuf"))
		if err == nil {
			c.start(http.StatusOK, contentType)
			_, _ = c.ResponseWriter.Write(document)
		}
		return err
	}))
}
