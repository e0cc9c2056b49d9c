// Package apply makes a cluster match a bundle.
//
// Each bundle has a record on the cluster, an AppliedManifestWork as OCM names it,
// which lists and owns its objects. An object is listed before it is first written,
// and is deleted only while the record is its last owner. A manifest that fails
// does not stop the others.
//
// Calls for different bundles may run at once. Calls for one bundle must not.
package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/kube"
)

// ErrUnsupported marks a feature that is refused, because ignoring it would do harm.
var ErrUnsupported = errors.New("not supported by this agent")

// Config is what an Engine needs.
type Config struct {
	Client *kube.Client
	// Hub is the broker's host:port as configured. Its hash starts every record's name.
	Hub string
}

// Engine applies bundles to one cluster.
type Engine struct {
	client  *kube.Client
	hubHash string
}

// New makes no request.
func New(config Config) *Engine {
	return &Engine{client: config.Client, hubHash: hexSHA256([]byte(config.Hub))}
}

// Action is what a pass did to an object.
type Action string

// The actions of a pass.
const (
	Created   Action = "created"
	Updated   Action = "updated"
	Unchanged Action = "unchanged"
	Failed    Action = "failed"
)

// Outcome is what became of one manifest.
type Outcome struct {
	// Meta has no Resource if the manifest's kind could not be resolved.
	Meta   workv1.ManifestResourceMeta
	Action Action
	// Live is the object as last seen, or nil.
	Live *unstructured.Unstructured
	// Err is set if Action is Failed.
	Err error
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
}

// Memory is what was last applied to each object of a bundle, which tells a field
// that was dropped from one that someone else set. Keep it as JSON across restarts;
// it holds Secrets. Without it, a pass leaves dropped fields in place.
type Memory struct{ applied map[string]lastApplied }

type lastApplied struct {
	UID      string          `json:"uid"`
	Strategy string          `json:"strategy"`
	Manifest json.RawMessage `json:"manifest"`
	// Result is the fingerprint of the object as the write left it.
	Result string `json:"result"`
}

// MarshalJSON implements [json.Marshaler].
func (m Memory) MarshalJSON() ([]byte, error) { return json.Marshal(m.applied) }

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Memory) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, &m.applied) }

// Apply runs one pass: it applies each manifest by its strategy, and then prunes what
// the bundle no longer has. The error is about the bundle as a whole; the result is
// valid even then.
func (e *Engine) Apply(ctx context.Context, spec bundle.Spec, memory Memory) (Result, error) {
	result := Result{Memory: memory}
	if spec.IsDelete() {
		return result, errors.New("a delete cannot be applied")
	}
	if spec.Work.Executor != nil {
		return result, fmt.Errorf("executor is %w; remove it to apply the bundle with the agent's own rights", ErrUnsupported)
	}
	r, err := e.claimRecord(ctx, spec.Header)
	if err != nil {
		return result, err
	}
	targets := e.resolve(ctx, spec.Work)
	if err := r.list(ctx, slices.Concat(r.objects(), intended(targets, r))); err != nil {
		return result, err
	}

	result.Memory = Memory{applied: map[string]lastApplied{}}
	maps.Copy(result.Memory.applied, memory.applied)
	for _, t := range inApplyOrder(targets) {
		e.applyTarget(ctx, t, r, result.Memory)
	}
	for _, t := range targets {
		result.Outcomes = append(result.Outcomes, t.Outcome)
		if errors.Is(t.Err, errTerminating) {
			result.Terminating = append(result.Terminating, t.ref)
		}
	}

	kept, dropped := splitRecorded(r.objects(), targets)
	remaining, terminating, pruneErr := e.releaseAll(ctx, r, dropped, kept, spec.Work)
	result.Terminating = append(result.Terminating, terminating...)
	result.Memory.keepOnly(kept)
	return result, cmp.Or(pruneErr, r.list(ctx, slices.Concat(kept, remaining)))
}

func (m Memory) keepOnly(objects []recorded) {
	keep := make(map[string]bool, len(objects))
	for _, object := range objects {
		keep[memoryKey(object.ResourceIdentifier)] = true
	}
	maps.DeleteFunc(m.applied, func(key string, _ lastApplied) bool { return !keep[key] })
}

func memoryKey(id workv1.ResourceIdentifier) string {
	return id.Group + "/" + id.Resource + "/" + id.Namespace + "/" + id.Name
}

// Delete releases every object of a bundle, and removes its record once they are gone.
// The spec's Work is that of the last version, and says what to keep. The bundle is
// deleted when there is no error and nothing is terminating.
func (e *Engine) Delete(ctx context.Context, spec bundle.Spec) (Result, error) {
	r, err := e.findRecord(ctx, spec.Header)
	if err != nil || r == nil {
		return Result{}, err
	}
	_, terminating, err := e.releaseAll(ctx, r, r.objects(), nil, spec.Work)
	if err != nil || len(terminating) > 0 {
		return Result{Terminating: terminating}, err
	}
	return Result{}, r.remove(ctx)
}

// Disown gives up the objects that a version orphans or only reads, and applies
// nothing. It stands in for a version that [bundle.CanSkip] does not let pass.
func (e *Engine) Disown(ctx context.Context, spec bundle.Spec) error {
	r, err := e.findRecord(ctx, spec.Header)
	if err != nil || r == nil {
		return err
	}
	protected := slices.DeleteFunc(r.objects(), func(object recorded) bool { return !bundle.Protects(spec.Work, object.ResourceIdentifier) })
	_, _, err = e.releaseAll(ctx, r, protected, nil, spec.Work)
	return err
}
