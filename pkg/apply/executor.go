package apply

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
	"github.com/spokewire/spokewire/pkg/kube"
)

var reviews = kube.Ref{GroupVersionResource: schema.GroupVersionResource{Group: "authorization.k8s.io", Version: "v1", Resource: "subjectaccessreviews"}}

// accessReview is a SubjectAccessReview. Its own Go type would bring k8s.io/api into the agent.
type accessReview struct {
	metav1.TypeMeta `json:",inline"`
	Spec            struct {
		User       string   `json:"user"`
		Groups     []string `json:"groups"`
		Attributes struct {
			workv1.ResourceIdentifier `json:",inline"`
			Version                   string `json:"version"`
			Verb                      string `json:"verb"`
		} `json:"resourceAttributes"`
	} `json:"spec"`
}

// executor is the service account whose rights limit a bundle.
type executor struct {
	user   string
	groups []string
}

// executor returns nil if the bundle has none.
func (p *pass) executor() (*executor, error) {
	if p.spec.Work.Executor == nil {
		return nil, nil
	}
	subject := p.spec.Work.Executor.Subject
	account := subject.ServiceAccount
	if subject.Type != workv1.ExecutorSubjectTypeServiceAccount || account == nil {
		return nil, fmt.Errorf("%w: a subject that is no ServiceAccount is %w", ErrExecutor, ErrUnsupported)
	}
	return &executor{
		user:   "system:serviceaccount:" + account.Namespace + ":" + account.Name,
		groups: []string{"system:serviceaccounts", "system:serviceaccounts:" + account.Namespace, "system:authenticated"},
	}, nil
}

// authorize asks whether the executor could do to an object what its strategy may.
func (p *pass) authorize(ctx context.Context, t *target, desired *unstructured.Unstructured) error {
	if p.spec.Work.Executor == nil {
		return nil
	}
	if t.strategy.isReadOnly() {
		return p.allow(ctx, t, "get")
	}
	verbs := []string{"get", "create", "update", "patch"}
	if t.owned {
		verbs = append(verbs, "delete")
	}
	if err := p.allow(ctx, t, verbs...); err != nil {
		return err
	}
	return p.preventEscalation(ctx, t, step{verb: create, body: merge.WithoutNulls(desired.Object)})
}

func (p *pass) allow(ctx context.Context, t *target, verbs ...string) error {
	who, err := p.executor()
	if who == nil {
		return err
	}
	review := accessReview{TypeMeta: metav1.TypeMeta{APIVersion: reviews.GroupVersion().String(), Kind: "SubjectAccessReview"}}
	review.Spec.User, review.Spec.Groups = who.user, who.groups
	review.Spec.Attributes.ResourceIdentifier, review.Spec.Attributes.Version = identify(t.ref), t.ref.Version
	for _, verb := range verbs {
		review.Spec.Attributes.Verb = verb
		question, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&review)
		if err != nil {
			return err
		}
		answer, err := p.client.For(reviews).Create(ctx, &unstructured.Unstructured{Object: question}, metav1.CreateOptions{})
		if err != nil {
			return fmt.Errorf("%w %s: its rights cannot be checked: %w", ErrExecutor, who.user, err)
		}
		if mapAt(answer.Object, "status")["allowed"] != true {
			return fmt.Errorf("%w %s is not allowed to %s %s; give it that right on the cluster", ErrExecutor, who.user, verb, t.ref)
		}
	}
	return nil
}

// preventEscalation tries a write of a role or a binding as the executor, in a dry run. The
// server then refuses whatever grants a right that the executor does not have.
func (p *pass) preventEscalation(ctx context.Context, t *target, write step) error {
	who, err := p.executor()
	if who == nil || t.ref.Group != "rbac.authorization.k8s.io" || !slices.Contains([]string{"roles", "clusterroles", "rolebindings", "clusterrolebindings"}, t.ref.Resource) {
		return err
	}
	client, err := p.client.As(who.user)
	if err == nil {
		_, err = send(ctx, client, t.ref, write, t.strategy.forced(), dryRun) // A conflict would come first, and hide it.
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w %s is not allowed to grant these rights, which would be an escalation: %w", ErrExecutor, who.user, err)
	case err == nil, apierrors.IsAlreadyExists(err), apierrors.IsInvalid(err):
		return nil // The real write meets the same fault, and explains it.
	case isRace(err):
		return err
	}
	return fmt.Errorf("%w %s: its rights cannot be checked: %w", ErrExecutor, who.user, err)
}
