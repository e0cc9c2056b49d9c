package testenv

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// Limit replaces the sandbox's user with one who has only some rights, given as the YAML of
// RBAC rules: those of a Role in the namespace, and those of a ClusterRole.
func (s *Sandbox) Limit(inNamespace, inCluster string) {
	s.tb.Helper()
	var err error
	s.User, err = s.cluster.newUser(s.Name, "limited")
	require.NoError(s.tb, err)
	s.grant("Role", inNamespace, Roles, RoleBindings)
	s.grant("ClusterRole", inCluster, ClusterRoles, ClusterRoleBindings)
}

// grant returns once the server's authorizer knows of a role, which it shows by letting the user read that role.
func (s *Sandbox) grant(kind, rules string, roles, bindings schema.GroupVersionResource) {
	s.tb.Helper()
	const rbac = "rbac.authorization.k8s.io"
	s.Create(roles, fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: %[2]s, metadata: {name: %[3]s},
		rules: [{apiGroups: [%[1]s], resources: [%[4]s], resourceNames: [%[3]s], verbs: [get]}, %[5]s]}`, rbac, kind, s.Name, roles.Resource, rules))
	s.Create(bindings, fmt.Sprintf(`{apiVersion: %[1]s/v1, kind: %[2]sBinding, metadata: {name: %[3]s},
		roleRef: {apiGroup: %[1]s, kind: %[2]s, name: %[3]s}, subjects: [{apiGroup: %[1]s, kind: User, name: %[3]s}]}`, rbac, kind, s.Name))
	own := dynamic.NewForConfigOrDie(s.User.Config).Resource(roles).Namespace(s.Get(roles, s.Name).GetNamespace())
	Eventually(s.tb, func(c *assert.CollectT) {
		_, err := own.Get(context.Background(), s.Name, metav1.GetOptions{})
		assert.NoError(c, err)
	})
}
