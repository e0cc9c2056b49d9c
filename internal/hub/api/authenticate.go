package api

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/pki"
)

// authenticate lets an admin's certificate count before a token, as Kubernetes does.
func (s *server) authenticate(r *http.Request) (v1alpha1.User, error) {
	var subject pki.Subject
	hasCertificate := r.TLS != nil && len(r.TLS.VerifiedChains) > 0
	if hasCertificate {
		subject = pki.SubjectOf(r.TLS.VerifiedChains[0][0])
	}
	const advice = `use the admin.kubeconfig in the hub's data directory, or a kubeconfig from "hub user add"`
	switch scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); {
	case subject.Role == pki.Admin:
		return v1alpha1.User{Name: subject.Name, Rights: v1alpha1.Rights{Role: v1alpha1.RoleAdmin}}, nil
	case strings.EqualFold(scheme, "Bearer"):
		return s.Store.Authenticate(r.Context(), strings.TrimSpace(token))
	case hasCertificate:
		return v1alpha1.User{}, forbidden("this certificate is for the broker only; " + advice)
	}
	return v1alpha1.User{}, apierrors.NewUnauthorized("no client certificate and no token; " + advice)
}

// stillAdmitted fails once the caller's access has ended. A stream asks between reading and sending,
// so that it sends nothing that followed a revocation.
func (s *server) stillAdmitted(ctx context.Context, caller v1alpha1.User) error {
	if caller.UID == "" {
		return nil
	}
	_, err := s.Store.ActiveUser(ctx, caller.Name, caller.UID)
	return err
}

// whileAdmitted serves a user's call with a context that ends with its access. That ends a quiet
// stream, and keeps a write whose body comes late from being stored.
func (s *server) whileAdmitted(c call, serve func(call) error) error {
	// The guard reads under the outer context, since a query that is cancelled may cost its connection.
	outer, caller := c.Context(), c.caller
	ctx, cancel := context.WithCancelCause(outer)
	var guard sync.WaitGroup
	defer guard.Wait()
	defer cancel(nil)
	guard.Go(func() { cancel(s.awaitEndOfAccess(outer, caller, ctx.Done())) })

	c.Request = c.WithContext(ctx)
	err := serve(c)
	if ended := c.endOfAccess(); ended != nil && err != nil && !errors.Is(err, eventlog.ErrOutcomeUnknown) {
		return ended
	}
	return err
}

// awaitEndOfAccess also returns if the log cannot say, or with nil when done is closed.
func (s *server) awaitEndOfAccess(ctx context.Context, caller v1alpha1.User, done <-chan struct{}) error {
	for {
		changed := s.Store.Changed()
		if err := s.stillAdmitted(ctx, caller); err != nil {
			return err
		}
		var expiry <-chan time.Time
		if !caller.Expires.IsZero() {
			expiry = time.After(time.Until(caller.Expires))
		}
		select {
		case <-changed:
		case <-expiry:
		case <-done:
			return nil
		}
	}
}

// endOfAccess returns why [server.whileAdmitted] has ended the call, if it has.
func (c call) endOfAccess() error {
	if cause := context.Cause(c.Context()); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}
