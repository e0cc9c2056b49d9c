package api

import (
	"net/http"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func (s *server) routeVersions(mux *http.ServeMux) {
	_, _, bundle := s.bundles().paths()
	mux.Handle("GET "+bundle+"/version", s.handleFor(readersOf("namespace"), s.version))
	mux.Handle("POST "+bundle+"/rollback", s.handleFor(editors, s.rollback))
	mux.Handle("POST "+bundle+"/overrule", s.handleFor(editors, s.overrule))
}

func (s *server) version(c call) error {
	number, err := c.number("number")
	if err != nil {
		return err
	}
	work, err := s.Store.GetVersion(c.Context(), c.PathValue("namespace"), c.PathValue("name"), number, c.flag("previous"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, c.conceal.object(work))
}

func (s *server) rollback(c call) error {
	var wanted v1alpha1.Rollback
	request, err := c.command(&wanted)
	if err != nil {
		return err
	}
	result, err := s.Store.Rollback(c.Context(), request, c.PathValue("namespace"), c.PathValue("name"), wanted.To)
	if err != nil {
		return err
	}
	if request.DryRun { // The number that the write took was given back.
		result.Work.ResourceVersion = ""
	} else if result.Changed {
		s.logChange(c, s.bundles(), request, result.Work)
	}
	return c.reply(http.StatusOK, result)
}

// overrule takes preconditions for its body.
func (s *server) overrule(c call) error {
	var preconditions store.Preconditions
	request, err := c.command(&preconditions)
	if err != nil {
		return err
	}
	work, err := s.Store.Overrule(c.Context(), request, c.PathValue("namespace"), c.PathValue("name"), preconditions)
	if err != nil {
		return err
	}
	s.logChange(c, s.bundles(), request, work)
	return c.reply(http.StatusOK, work)
}
