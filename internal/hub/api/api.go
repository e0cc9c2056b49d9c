// Package api serves the hub's store as a Kubernetes-shaped API, so that client-go
// and the tools built on it are its clients.
//
// A caller has an admin certificate or a user's token. A route is for admins unless it names
// another audience, and every failure is a Status object.
package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/keymutex"
	"k8s.io/utils/lru"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/redact"
)

// Config is what the API needs.
type Config struct {
	Store *store.Store
	// Enrolment gives agents their credentials.
	Enrolment *enrolment.Office
	// LastSeen returns when a cluster's agent was last heard, which the store knows only as of the last change.
	LastSeen func(cluster string) time.Time
	// Backup writes an archive of the hub.
	Backup func(context.Context, io.Writer) error
	// Verify checks the whole log.
	Verify func(context.Context) (v1alpha1.Audit, error)
	// RecordTraffic records what passes the broker until its context ends.
	RecordTraffic func(ctx context.Context, w io.Writer, cluster string, showSecrets bool) error
	// Online reports whether the hub is connected to its broker.
	Online func() bool
	// Login returns a link that opens the dashboard for a caller.
	Login func(v1alpha1.User) v1alpha1.Login
	// Stopping is closed when the hub shuts down, and ends every watch.
	Stopping <-chan struct{}
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// editLocks is far above the number of writes that share a commit.
const editLocks = 1024

type server struct {
	Config
	// auditing admits one check of the whole log at a time, which holds one of few connections for long.
	auditing chan struct{}
	// editing has the edits of one object take turns, so that they do not keep outdating each other.
	editing keymutex.KeyMutex
	// ownersByShape is for [firstOwners].
	ownersByShape *lru.Cache
}

// call is an authenticated request.
type call struct {
	http.ResponseWriter
	*http.Request
	actor string
	// caller has no rights in a call that [server.handleFor] has not made.
	caller  v1alpha1.User
	conceal concealer
}

// NewHandler returns the API. Its server must verify client certificates.
func NewHandler(config Config) http.Handler {
	return promhttp.InstrumentHandlerCounter(promauto.With(config.Metrics).NewCounterVec(prometheus.CounterOpts{
		Name: "spokewire_hub_api_requests_total", Help: "API requests, by method and status code.",
	}, []string{"method", "code"}), newMux(config))
}

func newMux(config Config) *http.ServeMux {
	s := &server{config, make(chan struct{}, 1), keymutex.NewHashed(editLocks), lru.New(maxShapes)}
	mux := http.NewServeMux()
	resources := []resource{s.bundles(), s.clusters(), s.sets(), s.namespaces()}
	for _, r := range resources {
		s.routeResource(mux, r)
	}
	s.routeVersions(mux)
	s.routeSets(mux)
	s.routeEnrolment(mux)
	s.routeAudit(mux)
	s.routeUsers(mux)
	s.routeDiscovery(mux, resources)
	s.routeOpenAPI(mux, resources)
	own := root(v1alpha1.GroupVersion)
	for pattern, handler := range map[string]http.Handler{
		"GET /api/v1/events":                        s.handleFor(anyRole, s.events),
		"GET /api/v1/namespaces/{namespace}/events": s.handleFor(readersOf("namespace"), s.events),
		"GET " + own + "/backup":                    s.handle(s.backup),
		"GET " + own + "/moment":                    s.handleFor(anyRole, s.moment),
		"GET " + own + "/history":                   s.handleFor(readersOfParameter, s.history),
		"GET " + own + "/explain":                   s.handleFor(anyRole, s.explain),
		"GET " + own + "/traffic":                   s.handle(s.traffic),
		"GET " + own + "/log":                       s.handleFor(readersOfParameter, s.exportLog),
		"POST " + own + "/logins":                   s.handleFor(anyRole, s.issueLogin),
	} {
		mux.Handle(pattern, handler)
	}
	mux.Handle("/", s.handleFor(anyRole, func(c call) error {
		return failure(http.StatusNotFound, metav1.StatusReasonNotFound, "the hub does not serve "+strconv.Quote(c.URL.Path))
	}))
	return mux
}

// handle makes a route for admins only.
func (s *server) handle(serve func(call) error) http.Handler { return s.handleFor(admins, serve) }

// handleFor makes a route for an audience. If that has viewers, what it answers must pass through call.conceal.
func (s *server) handleFor(allowed audience, serve func(call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.authenticate(r)
		c := call{ResponseWriter: w, Request: r, actor: caller.Name, caller: caller}
		if err == nil {
			err = s.serveIfAllowed(c, allowed, serve)
		}
		if err != nil {
			status := s.statusOf(r.Context(), err)
			_ = c.reply(int(status.Code), status)
		}
	})
}

func (s *server) serveIfAllowed(c call, allowed audience, serve func(call) error) error {
	if err := allowed(c); err != nil {
		return err
	}
	if !c.caller.ReadsSecrets() {
		c.conceal = concealer{redact.Keyed(s.Store.RedactionKey())}
	}
	if c.caller.UID == "" { // A certificate is not revoked.
		return serve(c)
	}
	return s.whileAdmitted(c, serve)
}

// reasonOutcomeUnknown tells a write that may be stored from the other 503s, which stored nothing.
const reasonOutcomeUnknown metav1.StatusReason = "OutcomeUnknown"

// statusOf turns an error into a Status, and logs it if it is the hub's fault.
func (s *server) statusOf(ctx context.Context, err error) metav1.Status {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case errors.Is(err, eventlog.ErrOutcomeUnknown):
		known = apierrors.NewServiceUnavailable(err.Error())
		known.ErrStatus.Reason = reasonOutcomeUnknown
	case errors.Is(err, eventlog.ErrUnavailable):
		known = apierrors.NewServiceUnavailable(err.Error())
	case !ok:
		known = apierrors.NewInternalError(err)
		if ctx.Err() == nil {
			s.Logger.Error("API request failed", "error", err)
		}
	}
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	return status
}

func failure(code int32, reason metav1.StatusReason, message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

func (c call) reply(code int, body any) error {
	data, err := json.Marshal(body)
	if err != nil {
		return err
	}
	c.start(code, jsonType)
	_, _ = c.ResponseWriter.Write(append(data, '\n')) // A client that has left needs no answer.
	return nil
}

func (c call) forbidCaching() { c.ResponseWriter.Header().Set("Cache-Control", "no-store") }

func (c call) start(code int, contentType string) {
	c.ResponseWriter.Header().Set("Content-Type", contentType)
	c.ResponseWriter.Header().Set("X-Content-Type-Options", "nosniff")
	c.WriteHeader(code)
}
