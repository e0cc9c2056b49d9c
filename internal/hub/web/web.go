// Package web serves the hub's dashboard: read-only pages of the fleet, its clusters, their bundles, and sets.
//
// Pages are rendered here, and a URL says all that one shows. The browser's script only fetches
// a page again when a stream says that it has changed. No answer holds the value of a Secret,
// and none but the login's and the static files' is given without a session. A user who
// is limited to clusters sees only those, and no sets.
package web

import (
	"log/slog"
	"net/http"
	"strings"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
)

const root = "/ui/"

// Config is what the dashboard needs.
type Config struct {
	Store *store.Store
	// Online reports whether the hub is connected to its broker.
	Online func() bool
	// SessionsFile keeps sessions across a restart.
	SessionsFile string
	// Stopping is closed when the hub shuts down, and ends every live stream.
	Stopping <-chan struct{}
	Logger   *slog.Logger
}

// Dashboard is the pages and their sessions.
type Dashboard struct {
	config   Config
	sessions *sessions
	index    *index
	redactor *redact.Redactor
	assets   assets
	// cookie is named for the hub, since a browser shares cookies between the ports of a host.
	cookie string
}

// New returns a dashboard. It reads nothing of the store until someone looks.
func New(config Config) *Dashboard {
	return &Dashboard{
		config: config, sessions: openSessions(config.SessionsFile, config.Logger), index: &index{store: config.Store},
		redactor: redact.Keyed(config.Store.RedactionKey()), assets: loadAssets(),
		cookie: "__Host-spokewire-" + digest("cookie" + string(config.Store.RedactionKey()))[:8],
	}
}

func (d *Dashboard) routes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"GET /ui/{$}":                                 d.private(d.fleet),
		"GET /ui/clusters/{cluster}":                  d.private(d.cluster),
		"GET /ui/clusters/{cluster}/bundles/{bundle}": d.private(d.bundle),
		"GET /ui/sets":                                d.private(d.sets),
		"GET /ui/sets/{set}":                          d.private(d.set),
		"GET /ui/":                                    d.private(noSuchPage),
		"GET /ui/live":                                d.live,
		"GET /ui/static/{file}":                       d.assets.serve,
		"GET /ui/login":                               d.loginPage,
		"POST /ui/login":                              d.logIn,
		"POST /ui/logout":                             d.logOut,
	}
}

// Before serves /ui/, sends a browser there from /, and leaves every other request to next.
func (d *Dashboard) Before(next http.Handler) http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range d.routes() {
		mux.Handle(pattern, serve)
	}
	pages := http.NewCrossOriginProtection().Handler(mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path+"/", root):
			secure(w.Header())
			pages.ServeHTTP(w, r)
		case r.URL.Path == "/" && r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, root, http.StatusFound)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// secure sets no Strict-Transport-Security: it would bind every port of the host, and forbid accepting the hub's own CA.
func secure(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types page")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}
