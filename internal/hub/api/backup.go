package api

import "net/http"

// backup streams an archive of the hub, which holds every Secret and the CA's key.
func (s *server) backup(c call) error {
	body := &archiveBody{call: c}
	err := s.Backup(c.Context(), body)
	if err == nil {
		s.Logger.Info("backup sent", "actor", c.actor)
	} else if body.started {
		s.Logger.Warn("backup cut short", "actor", c.actor, "error", err)
		panic(http.ErrAbortHandler) // Too late for a Status, and a clean end would look whole.
	}
	return err
}

// archiveBody holds the header back until there is something to send.
type archiveBody struct {
	call    call
	started bool
}

func (b *archiveBody) Write(data []byte) (int, error) {
	if !b.started {
		b.started = true
		b.call.ResponseWriter.Header().Set("Content-Type", "application/gzip")
		b.call.ResponseWriter.Header().Set("Cache-Control", "no-store")
	}
	return b.call.ResponseWriter.Write(data)
}
