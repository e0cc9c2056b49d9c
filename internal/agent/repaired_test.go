package agent

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/pkg/apply"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestARepairIsDescribedInBoundedWords(t *testing.T) {
	assert.Equal(t, `manager "a", "b" changed .x`, describeDrift(apply.Drift{Managers: []string{"a", "b"}, Fields: []string{".x"}}))
	assert.Equal(t, `something changed .a, .b, .c and 2 more`, describeDrift(apply.Drift{Fields: []string{".a", ".b", ".c", ".d", ".e"}}))
	long := slices.Repeat([]string{strings.Repeat("x", 5000)}, 500)
	assert.Less(t, len(describeDrift(apply.Drift{Managers: long, Fields: long})), 1024)
}

func TestRepairsStandStillInAFightAndEndWithTheirSpec(t *testing.T) {
	spec, deleted := bundle.Spec{Time: fixture.Time}, apply.Outcome{Drift: &apply.Drift{Deleted: true}}
	r := repairs{}.during(spec)
	r.add(deleted, false, fixture.Time)
	r.add(deleted, true, fixture.Time.Add(time.Minute))
	assert.Equal(t, "something deleted the object (repair 1)", r.Objects[0].Message)
	assert.Equal(t, fixture.Time, r.Objects[0].Time)
	r.add(deleted, false, fixture.Time)
	assert.Equal(t, "something deleted the object (repair 3)", r.during(spec).Objects[0].Message)

	assert.Empty(t, r.during(bundle.Spec{Time: fixture.Time.Add(time.Second)}).Objects, "a stock source's edit")
	assert.Empty(t, r.during(bundle.Spec{Header: bundle.Header{Version: 1}, Time: fixture.Time}).Objects)
}
