package apply

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
	"github.com/spokewire/spokewire/pkg/apply/internal/merge"
)

// ConflictError means that an object was left as it is, because others own fields that its manifest would change.
type ConflictError struct {
	// Conflicts has an entry for each field and owner.
	Conflicts []Conflict
	// cause is the server's refusal, if it got that far.
	cause error
	// mayForce means that the strategy could have force, and has not.
	mayForce bool
}

// Conflict is one field that one other party owns.
type Conflict struct {
	// Field is a path such as `.spec.containers[name="web"].image`.
	Field string
	// Owner is the party's entry in managedFields, without its fields. If the party is a
	// bundle that writes under our own manager, it has only that name.
	Owner metav1.ManagedFieldsEntry
	// Bundle is set if the party is another bundle.
	Bundle string

	// path is Field, if managedFields has it.
	path fieldpath.Path
}

// Error names the fields by owner, and ends with the way out.
func (e *ConflictError) Error() string {
	var owners []string
	fields := map[string][]string{}
	for _, c := range e.Conflicts {
		owner := c.describeOwner()
		if fields[owner] == nil {
			owners = append(owners, owner)
		}
		fields[owner] = append(fields[owner], c.Field)
	}
	for i, owner := range owners {
		owners[i] = fmt.Sprintf("conflict with %s over %s", owner, strings.Join(fields[owner], ", "))
	}

	wayOut := "remove the field from the manifest, list it in ignoreFields, or set force to take it"
	if slices.ContainsFunc(e.Conflicts, func(c Conflict) bool { return c.Bundle != "" }) {
		if wayOut = "give both bundles the same value, or remove the field from one"; e.mayForce {
			wayOut += ", or set force in one"
		}
	}
	return strings.Join(append(owners, wayOut), "; ")
}

// Unwrap returns the server's refusal, if there was one.
func (e *ConflictError) Unwrap() error { return e.cause }

func (c Conflict) describeOwner() string {
	var details []string
	if c.Owner.Operation != "" {
		details = append(details, strings.TrimSpace(fmt.Sprintf("%s of %s %s", c.Owner.Operation, c.Owner.APIVersion, c.Owner.Subresource)))
	}
	if c.Owner.Time != nil {
		details = append(details, "last at "+c.Owner.Time.UTC().Format(time.RFC3339))
	}
	switch {
	case c.Bundle != "":
		return fmt.Sprintf("bundle %q (manager %q)", c.Bundle, c.Owner.Manager)
	case c.Owner.Manager == managed.Ancient && c.Owner.Time != nil:
		return fmt.Sprintf("earlier updates whose authors are no longer known (%q of %s, the newest at %s)",
			managed.Ancient, c.Owner.APIVersion, c.Owner.Time.UTC().Format(time.RFC3339))
	case len(details) == 0:
		return fmt.Sprintf("manager %q", c.Owner.Manager)
	}
	return fmt.Sprintf("manager %q (%s)", c.Owner.Manager, strings.Join(details, ", "))
}

// conflictWithPeers returns the fields for which another bundle insists on another value, or
// nil. The one that had a field keeps it, unless only the newcomer has force, so neither
// ever writes over the other twice.
func (s situation) conflictWithPeers() *ConflictError {
	if len(s.peers) == 0 {
		return nil
	}
	ours := s.request.enforced()
	if s.strategy.isServerSide() {
		ours = merge.WithoutNulls(ours)
	}
	delete(ours, "apiVersion")
	delete(ours, "status")

	conflict := &ConflictError{mayForce: s.strategy.isServerSide() && !s.strategy.force}
	for _, peer := range s.peers {
		if s.strategy.force && !peer.Strategy.force {
			continue
		}
		theirs, answer := peer.enforced(), peer.answer()
		for _, path := range s.schema.Contradictions(ours, theirs, s.strategy.isServerSide() || peer.Strategy.isServerSide()) {
			if value := s.schema.Get(ours, path); value == nil || !merge.Equal(value, s.schema.Get(answer, path)) {
				owner := metav1.ManagedFieldsEntry{Manager: peer.Strategy.manager}
				conflict.Conflicts = append(conflict.Conflicts, Conflict{Field: path.String(), Owner: owner, Bundle: peer.header().NameOrID()})
			}
		}
	}
	if len(conflict.Conflicts) == 0 {
		return nil
	}
	return conflict
}

func isFieldConflict(err error) bool {
	return apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict)
}

// explainConflict returns nil unless err is the server's refusal of an apply for what others own.
// The server names the fields; the object's managedFields say who has them.
func (s situation) explainConflict(err error) *ConflictError {
	if !isFieldConflict(err) {
		return nil
	}
	var byField map[string]managed.Field
	if s.live != nil {
		byField = managed.Read(s.live.GetManagedFields()).ByField()
	}
	conflict := &ConflictError{cause: err, mayForce: !s.strategy.force}
	for _, cause := range causesOf(err) {
		// An owner may be missing there: it came after our read, or has the field in another API version.
		var owner metav1.ManagedFieldsEntry
		_, _ = fmt.Sscanf(cause.Message, "conflict with %q", &owner.Manager)
		found := slices.DeleteFunc(slices.Clone(byField[cause.Field].Owners), func(e managed.Entry) bool {
			return e.Manager != owner.Manager || e.Is(s.strategy.manager, metav1.ManagedFieldsOperationApply)
		})
		if len(found) == 0 {
			found = managed.Entries{{ManagedFieldsEntry: owner}}
		}
		for _, e := range found {
			e.FieldsType, e.FieldsV1 = "", nil
			conflict.Conflicts = append(conflict.Conflicts, Conflict{Field: cause.Field, Owner: e.ManagedFieldsEntry, Bundle: s.bundleBehind(e), path: byField[cause.Field].Path})
		}
	}
	// The server's order is random, and a status that differs is published.
	slices.SortFunc(conflict.Conflicts, func(a, b Conflict) int {
		return cmp.Or(cmp.Compare(a.Field, b.Field), cmp.Compare(a.describeOwner(), b.describeOwner()))
	})
	conflict.Conflicts = slices.CompactFunc(conflict.Conflicts, func(a, b Conflict) bool { return a.Field == b.Field && a.describeOwner() == b.describeOwner() })
	return conflict
}

// bundleBehind names the bundle that writes as an owner, or none. Another agent's is known by its record.
func (s situation) bundleBehind(owner managed.Entry) string {
	if i := slices.IndexFunc(s.peers, func(peer claim) bool { return peer.Strategy.manager == owner.Manager }); i >= 0 {
		return s.peers[i].header().NameOrID()
	}
	if s.live != nil && len(s.peers) == 0 && strings.HasPrefix(owner.Manager, workv1.DefaultFieldManager) {
		if records := otherRecords(s.live, s.owner); len(records) == 1 {
			_, name, _ := strings.Cut(records[0].Name, "-")
			return name
		}
	}
	return ""
}

// standing leaves out the owners whose fields may be taken without force: predecessors, and
// bundles that have lost a conflict themselves. Two that change a field together pass that way.
func (s situation) standing(conflict *ConflictError) *ConflictError {
	if conflict == nil || s.live == nil {
		return conflict
	}
	predecessors := s.handovers(managed.Read(s.live.GetManagedFields()))
	return conflict.without(func(c Conflict) bool {
		behind := slices.DeleteFunc(slices.Clone(s.peers), func(peer claim) bool { return !peer.Strategy.appliesAs(c.Owner.Manager) })
		return slices.ContainsFunc(predecessors, func(e managed.Entry) bool {
			return e.Is(c.Owner.Manager, c.Owner.Operation) && c.Owner.Subresource == ""
		}) ||
			len(behind) > 0 && !slices.ContainsFunc(behind, func(peer claim) bool { return !peer.Yields })
	})
}

// without returns nil if no conflict is left.
func (e *ConflictError) without(isVoid func(Conflict) bool) *ConflictError {
	if e.Conflicts = slices.DeleteFunc(e.Conflicts, isVoid); len(e.Conflicts) == 0 {
		return nil
	}
	return e
}
