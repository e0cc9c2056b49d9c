package agent

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestARepairIsDescribedInBoundedWords(t *testing.T) {
	assert.Equal(t, `manager "a", "b" changed .x`, describeDrift(apply.Drift{Managers: []string{"a", "b"}, Fields: []string{".x"}}))
	assert.Equal(t, `something changed .a, .b, .c and 2 more`, describeDrift(apply.Drift{Fields: []string{".a", ".b", ".c", ".d", ".e"}}))
	long := slices.Repeat([]string{strings.Repeat("x", 5000)}, 500)
	assert.Less(t, len(describeDrift(apply.Drift{Managers: long, Fields: long})), 1024)
}

func TestRepairsStandStillInAFightAndEndWithTheirObject(t *testing.T) {
	deleted := apply.Outcome{Meta: workv1.ManifestResourceMeta{Resource: "configmaps", Name: "a"}, Drift: &apply.Drift{Deleted: true}}
	var r repairs
	r.add(deleted, 1, false, fixture.Time)
	r.add(deleted, 1, true, fixture.Time.Add(time.Minute))
	assert.Equal(t, "something deleted the object (repair 1)", r[0].Message)
	assert.Equal(t, fixture.Time, r[0].Time)
	r.add(deleted, 2, false, fixture.Time)
	assert.Equal(t, "something deleted the object (repair 3)", r[0].Message)

	for _, outcomes := range [][]apply.Outcome{{deleted}, nil, {{Action: apply.Failed}}} {
		assert.Len(t, r.of(outcomes), 1)
	}
	deleted.Meta.Name = "b"
	assert.Empty(t, r.of([]apply.Outcome{deleted}))
}
