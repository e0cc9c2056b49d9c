package apply

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/pkg/apply/internal/managed"
)

// Each history has entries as MANAGER/VERSION/HOUR/FIELDS, with AC for the folded ones and a letter for each field.
func TestCappedHistoryIsExplainedFieldByField(t *testing.T) {
	for name, histories := range map[string][]string{
		"M2 first fold":        {"m1/v1/1/a m2/v1/2/b m3/v1/3/c m4/v1/4/d", "AC/v1/2/ab m3/v1/3/c m4/v1/4/d"},
		"M3 fold grows":        {"AC/v1/2/ab m3/v1/3/c m4/v1/4/d m5/v1/5/e", "AC/v1/3/abc m4/v1/4/d m5/v1/5/e"},
		"M4 lone version kept": {"m1/v1/1/a m2/v2/2/b m3/v1/3/c m4/v1/4/d m5/v1/5/e", "m2/v2/2/b AC/v1/4/acd m5/v1/5/e"},
		"M5 two folds":         {"m2/v2/2/b AC/v1/4/acd m5/v1/5/e m6/v3/6/f m7/v2/7/g", "AC/v1/5/acde m6/v3/6/f AC/v2/7/bg"},
		"M6 three folds":       {"AC/v1/5/acde m6/v3/6/f AC/v2/7/bg m8/v3/8/h", "AC/v1/5/acde AC/v2/7/bg AC/v3/8/fh"},
		"M7 nothing to fold":   {"AC/v1/5/acde m6/v3/6/f AC/v2/7/bg m8/v4/8/h"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, history := range histories {
				checkExplanation(t, history)
			}
		})
	}
}

func checkExplanation(t *testing.T, history string) {
	t.Helper()
	var entries []metav1.ManagedFieldsEntry
	var causes []metav1.StatusCause
	var want []string
	for entry := range strings.FieldsSeq(strings.ReplaceAll(history, "AC", managed.Ancient)) {
		parts := strings.Split(entry, "/")
		manager, version, fields := parts[0], parts[1], strings.Split(parts[3], "")
		hour, err := strconv.Atoi(parts[2])
		require.NoError(t, err)
		at := metav1.Date(2026, time.March, 1, hour, 0, 0, 0, time.UTC)
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager: manager, Operation: metav1.ManagedFieldsOperationUpdate, APIVersion: version, Time: &at, FieldsType: "FieldsV1",
			FieldsV1: metav1.NewFieldsV1(`{"f:` + strings.Join(fields, `": {}, "f:`) + `": {}}`),
		})
		for _, field := range fields {
			causes = append(causes, metav1.StatusCause{Type: metav1.CauseTypeFieldManagerConflict, Field: "." + field, Message: fmt.Sprintf("conflict with %q using %s", manager, version)})
		}
		owner := fmt.Sprintf(`manager %q (Update of %s, last at 2026-03-01T0%d:00:00Z)`, manager, version, hour)
		if manager == managed.Ancient {
			owner = fmt.Sprintf(`earlier updates whose authors are no longer known ("ancient-changes" of %s, the newest at 2026-03-01T0%d:00:00Z)`, version, hour)
		}
		want = append(want, "conflict with "+owner+" over ."+strings.Join(fields, ", ."))
	}

	s := situation{strategy: strategy{kind: workv1.UpdateStrategyTypeServerSideApply, manager: workv1.DefaultFieldManager}, live: &unstructured.Unstructured{}}
	s.live.SetManagedFields(entries)
	conflict := s.standing(s.explainConflict(apierrors.NewApplyConflict(causes, "")))
	require.NotNil(t, conflict)
	clauses := strings.Split(conflict.Error(), "; ")
	assert.ElementsMatch(t, want, clauses[:len(clauses)-1])
	assert.Contains(t, clauses[len(clauses)-1], "force")
}
