package apply

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// Action is what a pass did to an object.
type Action string

// The actions of a pass.
const (
	Created Action = "created"
	Updated Action = "updated"
	// Recreated means deleted and created again, to change an immutable field.
	Recreated Action = "recreated"
	Unchanged Action = "unchanged"
	Failed    Action = "failed"
)

// Causes of a failed outcome, for [errors.Is]. See also [ConflictError] and [ImmutableError].
var (
	// ErrUnsupported marks a setting that is refused, because ignoring it would do harm.
	ErrUnsupported = errors.New("not supported by this agent")
	// ErrIgnoreFields marks an expression in ignoreFields that is malformed or does not fit its manifest.
	ErrIgnoreFields = errors.New("ignoreFields")
	// ErrExecutor marks a manifest that its bundle's executor was not found to have the rights for.
	ErrExecutor = errors.New("executor")
)

// manifestError is a fault of the manifest itself.
type manifestError struct{ error }

func (e manifestError) Unwrap() error { return e.error }

// Retryable reports whether time alone may cure a failure. The others need a new
// version, a change of the object, or their bundle in [Result.Unblocked].
func Retryable(err error) bool {
	_, isManifest := errors.AsType[manifestError](err)
	_, isConflict := errors.AsType[*ConflictError](err)
	_, isImmutable := errors.AsType[*ImmutableError](err)
	lasting := isManifest || isConflict || isImmutable || errors.Is(err, ErrUnsupported) || errors.Is(err, ErrIgnoreFields)
	return err != nil && (!lasting || errors.Is(err, context.DeadlineExceeded))
}

// Outcome is what became of one manifest.
type Outcome struct {
	// Meta has no Resource if the manifest's kind could not be resolved.
	Meta   workv1.ManifestResourceMeta
	Action Action
	// Live is the object as last seen, or nil.
	Live *unstructured.Unstructured
	// Err is set if Action is Failed.
	Err error
	// Drift is set if the write undid a change that was made on the cluster.
	Drift *Drift
	// Withheld means that the bundle has an executor, which was not found to have the
	// rights for the object. Show nothing of its content to the bundle's author.
	Withheld bool
	// HeldBack means that the manifest has changed and the object has not, because it is
	// complete. See [Memory.WithComplete].
	HeldBack bool

	// enforced means that a change of the object may call for a write.
	enforced bool
	seen     string
}

// Drift is a change on the cluster that went against a manifest.
type Drift struct {
	Deleted bool
	// Fields are paths such as `.spec.containers[name="web"].image`.
	Fields []string
	// Managers are those who set them. The cluster does not record who removes a field.
	Managers []string
}

// Ref names the object, and reports whether its kind was resolved.
func (o Outcome) Ref() (kube.Ref, bool) {
	ref := kube.Ref{Namespace: o.Meta.Namespace, Name: o.Meta.Name}
	ref.Group, ref.Version, ref.Resource = o.Meta.Group, o.Meta.Version, o.Meta.Resource
	return ref, o.Meta.Resource != ""
}

// Result is what a pass did.
type Result struct {
	// Outcomes are in the order of the manifests. There are none if the pass could not start.
	Outcomes []Outcome
	// Terminating lists the objects that are being deleted and are not gone yet. Run
	// another pass when they are.
	Terminating []kube.Ref
	// Memory is for the bundle's next pass.
	Memory Memory
	// Record names the bundle's AppliedManifestWork, if Apply got as far. Run another pass if it is deleted.
	Record kube.Ref
	// Unblocked names, by source, ID and name, bundles whose conflict with this one may be over.
	// Run a pass for each.
	Unblocked []bundle.Header
	// Finish is nil unless [Options.ReturnEarly] has left it to note the objects' UIDs in the record. Call
	// it before anything else for this bundle, and run another pass if it fails.
	Finish func(context.Context) error
}
