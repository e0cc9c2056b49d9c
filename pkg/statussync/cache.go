package statussync

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/expression"
)

// Cache lets [Build] compile each CEL expression once, and run a manifest's condition rules
// only when its object has changed. It changes no result. Use one for one spec, from one
// goroutine at a time. The zero value is ready.
type Cache struct {
	conditions, messages compiled[*expression.Program]
	evaluated            map[workv1.ManifestResourceMeta]evaluated
}

type evaluated struct {
	version    string
	conditions []metav1.Condition
}

type compiled[T any] map[string]compilation[T]

type compilation[T any] struct {
	result T
	err    error
}

func (c *compiled[T]) get(text string, compile func(string) (T, error)) (T, error) {
	known, ok := (*c)[text]
	if !ok {
		if *c == nil {
			*c = compiled[T]{}
		}
		known.result, known.err = compile(text)
		(*c)[text] = known
	}
	return known.result, known.err
}
