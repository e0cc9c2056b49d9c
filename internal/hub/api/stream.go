package api

import (
	"context"
	"io"
	"net/http"
)

const jsonLines = "application/jsonl"

// stream answers with what write writes, as it does. An error before the first byte becomes a Status.
func (s *server) stream(c call, what, contentType string, write func(io.Writer) error) error {
	body := &streamBody{server: s, call: c, contentType: contentType}
	err := write(body)
	if err != nil && body.started {
		s.Logger.Warn(what+" cut short", "actor", c.actor, "error", err)
		panic(http.ErrAbortHandler) // Too late for a Status, and a clean end would look whole.
	}
	return err
}

// streamBody holds the header back until there is something to send.
type streamBody struct {
	server      *server
	call        call
	contentType string
	started     bool
}

func (b *streamBody) Write(data []byte) (int, error) {
	if err := b.server.stillAdmitted(b.call.Context(), b.call.caller); err != nil {
		return 0, err
	}
	w := b.call.ResponseWriter
	if !b.started {
		b.started = true
		b.call.forbidCaching()
		b.call.start(http.StatusOK, b.contentType)
	}
	n, err := w.Write(data)
	if err == nil {
		err = http.NewResponseController(w).Flush()
	}
	return n, err
}

// endless is stream for what goes on until the client leaves, its access ends or the hub stops.
func (s *server) endless(c call, what string, write func(context.Context, io.Writer) error) error {
	ctx, cancel := context.WithCancel(c.Context())
	defer cancel()
	go func() {
		select {
		case <-s.Stopping:
			cancel()
		case <-ctx.Done():
		}
	}()
	return s.stream(c, what, jsonLines, func(w io.Writer) error {
		if err := write(ctx, w); ctx.Err() == nil {
			return err
		}
		return c.endOfAccess()
	})
}
