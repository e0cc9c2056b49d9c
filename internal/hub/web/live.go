package web

import (
	"fmt"
	"net/http"
	"time"

	"github.com/spokewire/spokewire/internal/hub/store"
)

const (
	// livePause gathers the events of a busy hub.
	livePause = 500 * time.Millisecond
	// liveBeat repeats the stamp, so that either side notices a dead connection. The script waits for a little over two.
	liveBeat = 10 * time.Second
)

// stamp changes whenever a page does.
func stamp(revision int64, brokerDown bool) string { return fmt.Sprintf("%d-%t", revision, brokerDown) }

// live sends a page's stamp as server-sent events, until the viewer leaves, the session ends or the hub stops.
func (d *Dashboard) live(w http.ResponseWriter, r *http.Request) {
	session, _, _ := d.visitor(r) // After an error the script fetches the page, which reports it.
	if session == nil {
		http.Error(w, `not logged in; "hub ui" prints a link`, http.StatusForbidden)
		return
	}
	scope := store.Scope{Cluster: r.URL.Query().Get("cluster"), Bundle: r.URL.Query().Get("bundle"), Set: r.URL.Query().Get("set")}
	if err := session.maySee(scope); err != nil {
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	beat := time.NewTicker(liveBeat)
	defer beat.Stop()
	for sent := ""; ; {
		changed := d.config.Store.Changed() // First, since a revocation is such a change.
		session, ended, _ := d.visitor(r)
		if session == nil {
			return
		}
		_, revision, err := d.index.look(r.Context(), scope)
		if err != nil {
			return // The script fetches the page, which reports it.
		}
		if now := stamp(revision, !d.config.Online()); now != sent {
			if sent = now; sendEvent(w, now) != nil {
				return
			}
		}
		pause := time.After(livePause)
		select {
		case <-changed:
			<-pause
		case <-beat.C:
			sent = ""
		case <-ended:
		case <-time.After(time.Until(session.Expires)):
		case <-r.Context().Done():
			return
		case <-d.config.Stopping:
			return
		}
	}
}

func sendEvent(w http.ResponseWriter, data string) error {
	stream := http.NewResponseController(w)
	_ = stream.SetWriteDeadline(time.Now().Add(2 * liveBeat)) // Without one, it only takes longer to drop a stalled viewer.
	if _, err := fmt.Fprintf(w, "data: %s\n\n", data); err != nil {
		return err
	}
	return stream.Flush()
}
