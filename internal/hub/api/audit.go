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
	mux.Handle("POST "+log+"/erase", s.handle(s.eraseFromLog))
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

func (s *server) eraseFromLog(c call) error {
	var want v1alpha1.Erase
	request, err := c.command(&want)
	if err != nil {
		return err
	}
	return audit(s, c, func() (v1alpha1.Erased, error) {
		result, err := s.Store.Erase(c.Context(), request, want)
		if result.Sequence != 0 {
			s.Logger.Warn("old values of a Secret erased", "namespace", want.Namespace, "name", want.Name, "objects", len(result.Erased), "actor", c.actor)
		}
		return result, err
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
