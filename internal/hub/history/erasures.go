package history

import (
	"fmt"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func ofErasure(step store.Step) (remark, error) {
	var erasure store.Erasure
	err := step.Decode(&erasure)
	return remark{kind: v1alpha1.EntryErase, message: fmt.Sprintf("old values of Secret %s were erased from the history", erasure.Secret)}, err
}

// withErasures is [narrator.entries] for any event.
func (n narrator) withErasures(step store.Step) ([]v1alpha1.Entry, error) {
	if step.Type != store.HubErased {
		return n.entries(step)
	}
	r, err := ofErasure(step)
	return []v1alpha1.Entry{{Sequence: step.Seq, Time: step.Time, Actor: step.Actor, Type: r.kind, Message: r.message}}, err
}
