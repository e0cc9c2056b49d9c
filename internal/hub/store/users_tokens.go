package store

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// userTokenPrefix lets a scanner for leaked credentials know one.
const userTokenPrefix = "spokewire-user."

// newUserToken has the name in it, which says in what stream to look.
func newUserToken(name string) string { return userTokenPrefix + name + "." + rand.Text() }

func nameInUserToken(token string) string {
	rest := strings.TrimPrefix(token, userTokenPrefix)
	return rest[:max(strings.LastIndexByte(rest, '.'), 0)]
}

func (k *hashKey) ofUserToken(token string) string { return k.sum("user token", []byte(token)) }

const askForAccess = `an admin can issue a new kubeconfig with "hub user add"`

// Authenticate returns the user whose token it is, or fails with 401. Only who has the token learns anything of the user.
func (s *Store) Authenticate(ctx context.Context, token string) (v1alpha1.User, error) {
	u, err := read(ctx, s, func(v view) (user, error) { return v.user(nameInUserToken(token)) })
	if err != nil {
		return v1alpha1.User{}, err
	} else if !hmac.Equal([]byte(u.tokenHash), []byte(s.key.ofUserToken(token))) {
		return v1alpha1.User{}, apierrors.NewUnauthorized("the hub does not know this token: it was replaced, or is another hub's; " + askForAccess)
	}
	return u.ifActive()
}

// ActiveUser returns a user that was authenticated earlier, or fails with 401 if its access has ended since.
func (s *Store) ActiveUser(ctx context.Context, name string, uid types.UID) (v1alpha1.User, error) {
	u, err := read(ctx, s, func(v view) (user, error) { return v.user(name) })
	if err != nil {
		return v1alpha1.User{}, err
	} else if u.events == 0 || u.UID != uid {
		return v1alpha1.User{}, apierrors.NewUnauthorized(fmt.Sprintf("the token of user %s was replaced; %s", name, askForAccess))
	}
	return u.ifActive()
}

func (u user) ifActive() (v1alpha1.User, error) {
	verb, at := "was revoked", u.Revoked
	switch u.StateAt(time.Now()) {
	case v1alpha1.UserActive:
		return u.User, nil
	case v1alpha1.UserExpired:
		verb, at = "expired", u.Expires
	case v1alpha1.UserRevoked:
	}
	return v1alpha1.User{}, apierrors.NewUnauthorized(fmt.Sprintf("user %s %s at %s; %s", u.Name, verb, at.UTC().Format(time.RFC3339), askForAccess))
}
