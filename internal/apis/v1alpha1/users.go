package v1alpha1

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Role says what a user may do.
type Role string

// The roles.
const (
	// RoleAdmin may do everything.
	RoleAdmin Role = "admin"
	// RoleEditor reads and writes the bundles of its clusters.
	RoleEditor Role = "editor"
	// RoleViewer reads everything but the data of Secrets.
	RoleViewer Role = "viewer"
)

// Roles lists them.
var Roles = []Role{RoleAdmin, RoleEditor, RoleViewer}

// Rights are what a caller may do. The zero value allows nothing.
type Rights struct {
	Role Role `json:"role"`
	// Clusters limits an editor, which must have some, or a viewer.
	Clusters []string `json:"clusters,omitempty"`
}

// ReadsFleet reports whether they cover every cluster, and so the sets too.
func (r Rights) ReadsFleet() bool {
	return r.Role == RoleAdmin || (r.Role == RoleViewer && len(r.Clusters) == 0)
}

// Reads reports whether they cover a cluster and its bundles.
func (r Rights) Reads(cluster string) bool {
	return r.ReadsFleet() || (slices.Contains(Roles, r.Role) && slices.Contains(r.Clusters, cluster))
}

// Edits reports whether they allow a change of a cluster's bundles.
func (r Rights) Edits(cluster string) bool { return r.ReadsSecrets() && r.Reads(cluster) }

// ReadsSecrets reports whether what they cover is shown with the data of its Secrets.
func (r Rights) ReadsSecrets() bool { return r.Role == RoleAdmin || r.Role == RoleEditor }

// Describe words them, as in "editor of edge1, edge2".
func (r Rights) Describe() string {
	const named = 5
	if len(r.Clusters) == 0 {
		return string(r.Role)
	}
	text := fmt.Sprintf("%s of %s", r.Role, strings.Join(r.Clusters[:min(len(r.Clusters), named)], ", "))
	if more := len(r.Clusters) - named; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}

// User is a named caller of the API.
type User struct {
	// Name is the actor of its events.
	Name string `json:"name"`
	// UID tells it from an earlier user of the name. The holder of an admin certificate has none.
	UID types.UID `json:"uid,omitempty"`
	Rights
	Created   time.Time `json:"created,omitzero"`
	CreatedBy string    `json:"createdBy,omitempty"`
	// Expires is zero for never.
	Expires   time.Time `json:"expires,omitzero"`
	Revoked   time.Time `json:"revoked,omitzero"`
	RevokedBy string    `json:"revokedBy,omitempty"`
}

// UserState says whether a user is let in.
type UserState string

// The states of a user.
const (
	UserActive  UserState = "Active"
	UserExpired UserState = "Expired"
	UserRevoked UserState = "Revoked"
)

// StateAt counts a revocation whatever the time, so that no clock can undo one.
func (u User) StateAt(now time.Time) UserState {
	switch {
	case !u.Revoked.IsZero():
		return UserRevoked
	case !u.Expires.IsZero() && !now.Before(u.Expires):
		return UserExpired
	}
	return UserActive
}

// Users lists the last user of each name, by name.
type Users struct {
	Items []User `json:"items"`
}

// UserRequest asks for a new user.
type UserRequest struct {
	Name string `json:"name"`
	Rights
	// TTL is empty for a user that lasts until it is revoked.
	TTL Duration `json:"ttl,omitempty"`
}

// AddedUser is the only answer that has a user's token.
type AddedUser struct {
	User
	// Token is empty after a dry run.
	Token string `json:"token,omitempty"`
}
