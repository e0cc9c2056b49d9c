package api

import "io"

// backup streams an archive of the hub, which holds every Secret and the CA's key.
func (s *server) backup(c call) error {
	err := s.stream(c, "backup", "application/gzip", func(w io.Writer) error { return s.Backup(c.Context(), w) })
	if err == nil {
		s.Logger.Info("backup sent", "actor", c.actor)
	}
	return err
}
