package api

import (
	"net/http"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func (s *server) routeAudit(mux *http.ServeMux) {
	log := root(v1alpha1.GroupVersion) + "/log"
	mux.Handle("GET "+log+"/verify", s.handle(s.verifyLog))
	mux.Handle("POST "+log+"/rebuild", s.handle(s.rebuildLog))
}

func (s *server) verifyLog(c call) error {
	return audit(s, c, func() (v1alpha1.Audit, error) { return s.Verify(c.Context()) })
}

func (s *server) rebuildLog(c call) error {
	return audit(s, c, func() (v1alpha1.Rebuilt, error) {
		repaired, err := s.Store.Rebuild(c.Context(), store.Request{Actor: c.actor})
		if repaired > 0 {
			s.Logger.Warn("projections repaired", "rows", repaired, "actor", c.actor)
		}
		return v1alpha1.Rebuilt{Repaired: repaired}, err
	})
}

func audit[T any](s *server, c call, run func() (T, error)) error {
	select {
	case s.auditing <- struct{}{}:
		defer func() { <-s.auditing }()
	case <-c.Context().Done():
		return c.Context().Err()
	}
	result, err := run()
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, result)
}
