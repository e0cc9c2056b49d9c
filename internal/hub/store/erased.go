package store

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/redact"
)

// This file has what other commands and reads do about an erasure.

const hasMark = `has the mark that "hub log erase" leaves in place of a value; put the present value there`

func errErased(what string, number int32, event int64) error {
	return fmt.Errorf(`%s %d has lost the values of a Secret to "hub log erase" (event %d), and cannot be sent again; apply its manifests with the present values instead`, what, number, event)
}

// refuseMarks keeps what was read from an erased version from being applied.
func refuseMarks(spec workv1.ManifestWorkSpec, defaults v1alpha1.Values) (errs field.ErrorList) {
	for i, m := range spec.Workload.Manifests {
		if redact.HasMark(m.Raw) {
			errs = append(errs, field.Invalid(field.NewPath("spec", "workload", "manifests").Index(i), field.OmitValueType{}, hasMark))
		}
	}
	for _, key := range slices.Sorted(maps.Keys(defaults)) {
		if redact.HasMark(defaults[key]) {
			errs = append(errs, field.Invalid(field.NewPath("defaults").Key(key), field.OmitValueType{}, hasMark))
		}
	}
	return errs
}

// narrowErasure returns the event with only some of its streams, and whether it has any of those.
func narrowErasure(e eventlog.Event, covers func(stream string) bool) (_ eventlog.Event, isOwn bool, err error) {
	var erasure Erasure
	if err := decode(e, &erasure); err != nil {
		return e, false, err
	}
	erasure.Streams = slices.DeleteFunc(erasure.Streams, func(stream string) bool { return !covers(stream) })
	e.Data, err = marshalPayload(erasure)
	return e, len(erasure.Streams) > 0, err
}
