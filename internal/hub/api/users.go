package api

import (
	"fmt"
	"net/http"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

func (s *server) routeUsers(mux *http.ServeMux) {
	own := root(v1alpha1.GroupVersion)
	mux.Handle("GET "+own+"/users", s.handle(s.listUsers))
	mux.Handle("POST "+own+"/users", s.handle(s.addUser))
	mux.Handle("DELETE "+own+"/users/{name}", s.handle(s.revokeUser))
	mux.Handle("GET "+own+"/whoami", s.handleFor(anyRole, func(c call) error { return c.reply(http.StatusOK, c.caller) }))
	mux.Handle("POST "+root(authenticationv1.SchemeGroupVersion)+"/selfsubjectreviews", s.handleFor(anyRole, reviewSelf))
}

func (s *server) listUsers(c call) error {
	users, err := s.Store.Users(c.Context())
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, v1alpha1.Users{Items: users})
}

func (s *server) addUser(c call) error {
	var want v1alpha1.UserRequest
	request, err := c.command(&want)
	if err != nil {
		return err
	}
	added, err := s.Store.AddUser(c.Context(), request, want)
	if err != nil {
		return err
	}
	if !request.DryRun {
		s.Logger.Info("user added", "user", added.Name, "rights", added.Describe(), "actor", c.actor)
	}
	s.warnOfUnknownClusters(c, added.Clusters)
	c.forbidCaching()
	return c.reply(http.StatusCreated, added)
}

// warnOfUnknownClusters refuses none, since a site's people may get their access before it is registered.
func (s *server) warnOfUnknownClusters(c call, clusters []string) {
	const named = 10
	for i, warned := 0, 0; i < len(clusters) && warned < named; i++ {
		if _, err := s.Store.GetCluster(c.Context(), clusters[i]); apierrors.IsNotFound(err) {
			c.warn(fmt.Sprintf("there is no cluster %s; the user will have any that is added under that name", clusters[i]))
			warned++
		}
	}
}

func (s *server) revokeUser(c call) error {
	var options metav1.DeleteOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	request, err := c.storeRequest(options.DryRun)
	if err != nil {
		return err
	}
	user, err := s.Store.RevokeUser(c.Context(), request, c.PathValue("name"))
	if err != nil {
		return err
	}
	if !request.DryRun {
		s.Logger.Info("user revoked", "user", user.Name, "actor", c.actor)
	}
	return c.reply(http.StatusOK, user)
}

// reviewSelf answers "kubectl auth whoami".
func reviewSelf(c call) error {
	who := authenticationv1.UserInfo{Username: c.actor, UID: string(c.caller.UID), Groups: []string{string(c.caller.Role)}}
	if len(c.caller.Clusters) > 0 {
		who.Extra = map[string]authenticationv1.ExtraValue{"clusters": c.caller.Clusters}
	}
	return c.reply(http.StatusCreated, authenticationv1.SelfSubjectReview{
		TypeMeta: typeMeta(authenticationv1.SchemeGroupVersion.WithKind("SelfSubjectReview")),
		Status:   authenticationv1.SelfSubjectReviewStatus{UserInfo: who},
	})
}
