package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// The stream, the types and their data are part of the log's format. Users have no projection:
// the last event of each type says all.

// userStream is followed by a user's name.
const userStream = "users/"

// The types of a user's events, with the type of their data.
const (
	UserAdded   = "io.spokewire.user.added"   // userGrant
	UserRevoked = "io.spokewire.user.revoked" // none
)

var userTypes = []string{UserAdded, UserRevoked}

type userGrant struct {
	UID      types.UID     `json:"uid"`
	Role     v1alpha1.Role `json:"role"`
	Clusters []string      `json:"clusters,omitempty"`
	Expires  time.Time     `json:"expires,omitzero"`
	// TokenHash is keyed, so that to write to the database is not enough to make up a token.
	TokenHash string `json:"tokenHash"`
}

// IsUserEvent reports whether a type of event is about a user, which is for admins to see.
func IsUserEvent(eventType string) bool { return slices.Contains(userTypes, eventType) }

// user is the last of its name. It has no events if there never was one.
type user struct {
	v1alpha1.User
	tokenHash string
	events    int64
}

func (v view) user(name string) (u user, _ error) {
	if !userName.MatchString(name) { // It may be any bytes, which not every database takes.
		return u, nil
	}
	events, err := v.reader.Latest(userStream+name, userTypes, present)
	if err != nil {
		return u, err
	}
	for _, e := range events {
		if u.events = e.Version; e.Type == UserRevoked {
			u.Revoked, u.RevokedBy = e.Time, e.Actor
			continue
		}
		var g userGrant
		if err := decode(e, &g); err != nil {
			return user{}, err
		}
		u.tokenHash, u.User = g.TokenHash, v1alpha1.User{
			Name: name, UID: g.UID, Rights: v1alpha1.Rights{Role: g.Role, Clusters: g.Clusters}, Created: e.Time, CreatedBy: e.Actor, Expires: g.Expires,
		}
	}
	return u, nil
}

// Users returns the last user of each name, revoked and expired ones too.
func (s *Store) Users(ctx context.Context) ([]v1alpha1.User, error) {
	return read(ctx, s, func(v view) ([]v1alpha1.User, error) {
		streams, err := v.reader.Streams(userStream)
		users := make([]v1alpha1.User, len(streams))
		for i := 0; err == nil && i < len(streams); i++ {
			var u user
			u, err = v.user(strings.TrimPrefix(streams[i], userStream))
			users[i] = u.User
		}
		return users, err
	})
}

// AddUser returns a new user with its token, which is kept nowhere. The name of one that is revoked or expired is free.
func (s *Store) AddUser(ctx context.Context, r Request, want v1alpha1.UserRequest) (v1alpha1.AddedUser, error) {
	if err := validateUser(want); err != nil {
		return v1alpha1.AddedUser{}, err
	}
	return write(ctx, s, r, func(tx *Tx) (added v1alpha1.AddedUser, _ error) {
		u, err := tx.user(want.Name)
		if err != nil {
			return added, err
		} else if u.events > 0 && u.StateAt(tx.now) == v1alpha1.UserActive {
			return added, apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("users").GroupResource(), want.Name,
				fmt.Errorf(`it exists; for a new token or other rights, first run "hub user revoke %s"`, want.Name))
		}
		token := newUserToken(want.Name)
		g := userGrant{UID: uuid.NewUUID(), Role: want.Role, Clusters: slices.Compact(slices.Sorted(slices.Values(want.Clusters))), TokenHash: s.key.ofUserToken(token)}
		if ttl, given := want.TTL.Parse(); given {
			g.Expires = tx.now.Add(ttl)
		}
		if _, err := tx.append(userStream+want.Name, u.events+1, UserAdded, g); err != nil {
			return added, err
		}
		if !r.DryRun {
			added.Token = token
		}
		u, err = tx.user(want.Name)
		added.User = u.User
		return added, err
	})
}

// RevokeUser ends a user's access. To repeat it changes nothing.
func (s *Store) RevokeUser(ctx context.Context, r Request, name string) (v1alpha1.User, error) {
	return write(ctx, s, r, func(tx *Tx) (v1alpha1.User, error) {
		u, err := tx.user(name)
		switch {
		case err != nil || !u.Revoked.IsZero():
			return u.User, err
		case name == certificateActor:
			return u.User, apierrors.NewBadRequest("admin is the certificate in admin.kubeconfig, which is no user and cannot be revoked")
		case u.events == 0: // The name is not quoted, since it may be a token that was pasted in its place.
			return u.User, notFound(`there is no such user; "hub user list" lists them`)
		}
		_, appendErr := tx.append(userStream+name, u.events+1, UserRevoked, struct{}{})
		u, err = tx.user(name)
		return u.User, errors.Join(appendErr, err)
	})
}

const (
	certificateActor = "admin"
	maxUserClusters  = 1000
)

// userName has no colon, which every actor of the hub's has but for two, and nothing that looks like another letter.
var userName = regexp.MustCompile(`^[a-z0-9]([a-z0-9._@-]{0,61}[a-z0-9])?$`)

func validateUser(want v1alpha1.UserRequest) error {
	var errs field.ErrorList
	name, clusters := field.NewPath("name"), field.NewPath("clusters")
	if !userName.MatchString(want.Name) {
		want.Name = "" // It may be a token.
		errs = append(errs, field.Invalid(name, field.OmitValueType{}, "a name has 1 to 63 lower-case letters, digits and . _ @ -, and begins and ends with a letter or a digit"))
	} else if want.Name == certificateActor || want.Name == "hub" {
		errs = append(errs, field.Invalid(name, want.Name, "the log has an actor of this name already; choose another"))
	}
	switch n := len(want.Clusters); {
	case !slices.Contains(v1alpha1.Roles, want.Role):
		errs = append(errs, field.NotSupported(field.NewPath("role"), want.Role, v1alpha1.Roles))
	case want.Role == v1alpha1.RoleEditor && n == 0:
		errs = append(errs, field.Required(clusters, "an editor is limited to chosen clusters; name them with --cluster"))
	case want.Role == v1alpha1.RoleAdmin && n > 0:
		errs = append(errs, field.Forbidden(clusters, "an admin has every cluster; leave --cluster out, or make an editor"))
	case n > maxUserClusters:
		errs = append(errs, field.TooMany(clusters, n, maxUserClusters))
	}
	for i, cluster := range want.Clusters {
		if len(validation.IsDNS1123Label(cluster)) > 0 {
			errs = append(errs, field.Invalid(clusters.Index(i), fmt.Sprintf("%.64s", cluster), "it is not the name of a cluster; there are no wildcards"))
		}
	}
	if ttl, valid := want.TTL.Parse(); want.TTL != "" && (!valid || ttl == 0) {
		errs = append(errs, field.Invalid(field.NewPath("ttl"), fmt.Sprintf("%.40s", want.TTL), "must be above 0, and "+v1alpha1.DurationForm))
	}
	return invalidObject(v1alpha1.GroupVersion.WithKind("User"), want.Name, errs)
}
