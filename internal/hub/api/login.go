package api

import "net/http"

// issueLogin answers with a link to the dashboard, for a session with the caller's name and rights.
func (s *server) issueLogin(c call) error {
	s.Logger.Info("dashboard link issued", "actor", c.actor)
	c.forbidCaching()
	return c.reply(http.StatusCreated, s.Login(c.caller))
}
