package web

import (
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// visitor is a session with the rights that it has now.
type visitor struct {
	grant
	v1alpha1.Rights
}

// visitor is nil unless the request has a session whose user is still let in. The channel is closed at the next logout.
func (d *Dashboard) visitor(r *http.Request) (_ *visitor, ended <-chan struct{}, _ error) {
	session, valid, ended := d.sessions.find(d.token(r))
	if !valid {
		return nil, ended, nil
	} else if session.User == "" {
		return &visitor{session, v1alpha1.Rights{Role: v1alpha1.RoleAdmin}}, ended, nil
	}
	user, err := d.config.Store.ActiveUser(r.Context(), session.Actor, session.User)
	if apierrors.IsUnauthorized(err) {
		return nil, ended, nil
	} else if err != nil {
		return nil, ended, err
	}
	if !user.Expires.IsZero() && user.Expires.Before(session.Expires) {
		session.Expires = user.Expires
	}
	return &visitor{session, user.Rights}, ended, nil
}

// maySee answers the same whether or not the scope exists. The fleet's page is for all, and is narrowed.
func (v *visitor) maySee(scope store.Scope) error {
	var refusal string
	switch {
	case scope.Set != "" && !v.ReadsFleet():
		refusal = "sets, which span clusters; that takes an admin, or a viewer of every cluster"
	case scope.Cluster != "" && !v.Reads(scope.Cluster):
		refusal = fmt.Sprintf("cluster %.64q; that takes an admin, or an editor or a viewer of that cluster", scope.Cluster)
	default:
		return nil
	}
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Code: http.StatusForbidden, Message: fmt.Sprintf("user %s (%s) may not see %s", v.Actor, v.Describe(), refusal),
	}}
}

func (v *visitor) narrow(all overview) overview {
	if v.ReadsFleet() {
		return all
	}
	return overview{fleet: slices.DeleteFunc(slices.Clone(all.fleet), func(r *clusterRow) bool { return !v.Reads(r.Name) })}
}
