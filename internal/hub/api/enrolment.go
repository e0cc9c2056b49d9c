package api

import (
	"context"
	"io"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/trust"
)

// These bound what a caller who has yet to prove anything can tie up.
const maxOpenBodyBytes, openBodyTimeout = 64 << 10, 30 * time.Second

func (s *server) routeEnrolment(mux *http.ServeMux) {
	own := root(v1alpha1.GroupVersion)
	for pattern, serve := range map[string]func(call) error{
		"POST " + own + "/clusters/{name}/credentials": s.issueCredentials,
		"POST " + own + "/clusters/{name}/revoke":      s.revokeCluster,
		"POST " + own + "/clusters/{name}/readmit":     s.readmitCluster,
		"POST " + own + "/tokens":                      s.createToken,
		"GET " + own + "/tokens":                       s.listTokens,
		"DELETE " + own + "/tokens/{id}":               s.revokeToken,
		"GET " + own + "/keys":                         s.describeKeys,
		"POST " + own + "/keys/rotate":                 s.changeKeys("prepare", s.Enrolment.Rotate),
		"POST " + own + "/keys/retire":                 s.changeKeys("force", s.Enrolment.Retire),
	} {
		mux.Handle(pattern, s.handle(func(c call) error {
			if c.URL.Query().Has("dryRun") {
				return apierrors.NewBadRequest("this request has no dry run")
			}
			c.forbidCaching()
			return serve(c)
		}))
	}
	mux.Handle("POST "+own+"/join", s.handleAgent(s.join))
	mux.Handle("POST "+own+"/clusters/{name}/renew", s.handleAgent(s.renew))
}

// handleAgent is for the routes whose body proves who is asking.
func (s *server) handleAgent(serve func(call) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(openBodyTimeout))
		r.Body = io.NopCloser(io.LimitReader(r.Body, maxOpenBodyBytes))
		c := call{ResponseWriter: w, Request: r}
		if err := serve(c); err != nil {
			status := s.statusOf(r.Context(), err)
			if status.Code >= http.StatusInternalServerError {
				status.Message, status.Details = "the hub cannot answer now; its log says why", nil
			}
			_ = c.reply(int(status.Code), status)
		}
	})
}

func (s *server) createCluster(c call, r store.Request, o object) (object, error) {
	if c.flag(v1alpha1.AwaitKeysParameter) {
		return s.Store.CreateAwaitedCluster(c.Context(), r, o.(*v1alpha1.Cluster))
	}
	return s.Store.CreateCluster(c.Context(), r, o.(*v1alpha1.Cluster))
}

func (s *server) issueCredentials(c call) error {
	var request v1alpha1.CredentialsRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	if _, err := s.Store.Registration(c.Context(), c.PathValue("name")); err != nil {
		return err
	}
	credentials, err := s.Enrolment.Issue(c.Context(), store.Request{Actor: c.actor}, c.PathValue("name"), request)
	if err != nil {
		return err
	}
	s.Logger.Info("credentials issued", "cluster", c.PathValue("name"), "keys", request.Keys != nil, "actor", c.actor)
	return c.reply(http.StatusCreated, credentials)
}

func (s *server) join(c call) error {
	var request v1alpha1.JoinRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	credentials, err := s.Enrolment.Join(c.Context(), request)
	if err != nil {
		return err
	}
	s.Logger.Info("cluster joined", "cluster", request.Cluster, "address", c.RemoteAddr)
	return c.reply(http.StatusCreated, credentials)
}

func (s *server) renew(c call) error {
	var request trust.Posted
	if err := c.decode(&request); err != nil {
		return err
	}
	answer, err := s.Enrolment.Renew(c.Context(), c.PathValue("name"), request.Event(trust.RenewalType))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, trust.Post(answer))
}

func (s *server) revokeCluster(c call) error {
	if _, err := s.Store.Revoke(c.Context(), store.Request{Actor: c.actor}, c.PathValue("name")); err != nil {
		return err
	}
	s.Logger.Info("cluster revoked", "cluster", c.PathValue("name"), "actor", c.actor)
	return s.get(c, s.clusters())
}

func (s *server) readmitCluster(c call) error {
	var want v1alpha1.Readmission
	if err := c.decode(&want); err != nil {
		return err
	}
	if err := s.Enrolment.Readmit(c.Context(), store.Request{Actor: c.actor}, c.PathValue("name"), want); err != nil {
		return err
	}
	s.Logger.Info("cluster readmitted", "cluster", c.PathValue("name"), "actor", c.actor)
	return s.get(c, s.clusters())
}

func (s *server) createToken(c call) error {
	var want v1alpha1.TokenRequest
	if err := c.decode(&want); err != nil {
		return err
	}
	token, err := s.Enrolment.CreateToken(c.Context(), store.Request{Actor: c.actor}, want)
	if err != nil {
		return err
	}
	s.Logger.Info("join token created", "id", token.ID, "cluster", token.Cluster, "actor", c.actor)
	return c.reply(http.StatusCreated, token)
}

func (s *server) listTokens(c call) error {
	tokens, err := s.Store.Tokens(c.Context())
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, v1alpha1.List[v1alpha1.Token]{Items: tokens})
}

func (s *server) revokeToken(c call) error {
	token, err := s.Store.RevokeToken(c.Context(), store.Request{Actor: c.actor}, c.PathValue("id"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, token)
}

func (s *server) describeKeys(c call) error {
	keys, err := s.Enrolment.Describe(c.Context())
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, keys)
}

func (s *server) changeKeys(flag string, change func(context.Context, store.Request, bool) (v1alpha1.HubKeys, error)) func(call) error {
	return func(c call) error {
		keys, err := change(c.Context(), store.Request{Actor: c.actor}, c.flag(flag))
		if err != nil {
			return err
		}
		return c.reply(http.StatusOK, keys)
	}
}
