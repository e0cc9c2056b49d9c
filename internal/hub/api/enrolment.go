package api

import (
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
)

// Enrolment returns what the agent of a cluster needs to reach the broker.
type Enrolment = func(*v1alpha1.Cluster, v1alpha1.CredentialsRequest) (v1alpha1.Credentials, error)

func (s *server) routeEnrolment(mux *http.ServeMux) {
	mux.Handle("POST "+root(v1alpha1.GroupVersion)+"/clusters/{name}/credentials", s.handle(s.issueCredentials))
}

func (s *server) createCluster(c call, r store.Request, o object) (object, error) {
	return s.Store.CreateCluster(c.Context(), r, o.(*v1alpha1.Cluster))
}

func (s *server) issueCredentials(c call) error {
	var request v1alpha1.CredentialsRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	cluster, err := s.Store.GetCluster(c.Context(), c.PathValue("name"))
	if err != nil {
		return err
	}
	credentials, err := s.Enrolment(cluster, request)
	if errors.Is(err, pki.ErrBadRequest) {
		return apierrors.NewBadRequest("certificateRequest: " + err.Error())
	} else if err != nil {
		return err
	}
	s.Logger.Info("credentials issued", "cluster", cluster.Name, "actor", c.actor)
	return c.reply(http.StatusCreated, credentials)
}
