package apply

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"
)

// RecreateAnnotation with the value "true" lets a manifest's object be deleted and created
// again when the server refuses a change because a field is immutable.
const RecreateAnnotation = "spokewire.io/recreate"

// ImmutableError means that an object was left as it is, because its manifest changes what cannot be changed.
type ImmutableError struct {
	// Fields are paths as the server gives them, such as "spec.template".
	Fields []string
	// rules has the server's words for each field.
	rules []string
	cause error
}

func (e *ImmutableError) Error() string {
	faults := make([]string, len(e.Fields))
	for i, field := range e.Fields {
		if faults[i] = field + " is immutable"; i < len(e.rules) && e.rules[i] != "field is immutable" {
			faults[i] += " (" + e.rules[i] + ")"
		}
	}
	return fmt.Sprintf(`%s; put the old value back, or annotate the manifest with %s: "true" to have the object deleted and created again`,
		strings.Join(faults, ", "), RecreateAnnotation)
}

// Unwrap returns the server's refusal.
func (e *ImmutableError) Unwrap() error { return e.cause }

// immutableRule has the server's ways to say so, since it has no code for it.
var immutableRule = regexp.MustCompile(`(?i)\b(is|are) immutable|may not change|(may not|cannot|can't) be (changed|modified|updated)|` +
	`cannot change roleRef|^updates to .* are forbidden|^self ?== ?oldSelf$`)

// explainImmutable returns nil unless err is the server's refusal to change an immutable field.
func explainImmutable(err error) *ImmutableError {
	if !apierrors.IsInvalid(err) {
		return nil
	}
	immutable := &ImmutableError{cause: err}
	for _, cause := range causesOf(err) {
		// The rest of a message quotes values, which may say anything.
		var rule string
		switch cause.Type {
		case metav1.CauseTypeForbidden:
			rule, _, _ = strings.Cut(strings.TrimPrefix(cause.Message, "Forbidden: "), "\n")
		case metav1.CauseTypeFieldValueInvalid:
			rule = strings.TrimSpace(cause.Message[strings.LastIndex(cause.Message, ": ")+1:])
		default:
		}
		if immutableRule.MatchString(rule) && !slices.Contains(immutable.Fields, cause.Field) {
			immutable.Fields, immutable.rules = append(immutable.Fields, cause.Field), append(immutable.rules, rule)
		}
	}
	if len(immutable.Fields) == 0 {
		return nil
	}
	return immutable
}

// recreatedByUpdate are the kinds that OCM's Update replaces unasked.
var recreatedByUpdate = []schema.GroupKind{secretKind, {Group: "storage.k8s.io", Kind: "StorageClass"}, {Group: "storage.k8s.io", Kind: "CSIDriver"}}

func (s situation) mayRecreate() bool {
	return mapAt(s.desired.Object, "metadata", "annotations")[RecreateAnnotation] == "true" ||
		(s.strategy.kind == workv1.UpdateStrategyTypeUpdate && slices.Contains(recreatedByUpdate, kindOf(s.desired)))
}

// recreate deletes the object only once the server has said that it would take the new one.
func (p *pass) recreate(ctx context.Context, t *target, s *situation, refused step) error {
	if err := p.allow(ctx, t, "delete"); err != nil {
		return err
	}
	creation := step{verb: create, body: refused.whole, remember: refused.remember, content: refused.content}
	if _, err := send(ctx, p.client, t.ref, creation, s.strategy, dryRun); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("it was not deleted to change an immutable field, because the new object is refused: %w", err)
	}
	if err := p.record.unpin(ctx, t); err != nil {
		return err
	}
	var err error
	if t.Live, err = p.destroy(ctx, t.ref, t.Live); err != nil || t.Live != nil {
		return cmp.Or(err, errTerminating)
	}

	if s.live = nil; s.strategy.isServerSide() {
		creation.verb = serverSideApply
	}
	if err := p.take(ctx, t, s, creation); err != nil {
		return err
	}
	t.Action = Recreated
	return nil
}
