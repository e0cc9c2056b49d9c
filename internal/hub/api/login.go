package api

import "net/http"

// issueLogin answers with a link to the dashboard, for a session in the caller's name.
func (s *server) issueLogin(c call) error {
	s.Logger.Info("dashboard link issued", "actor", c.actor)
	c.ResponseWriter.Header().Set("Cache-Control", "no-store")
	return c.reply(http.StatusCreated, s.Login(c.actor))
}
