package api

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/eventlog"
)

func TestAnUnknownOutcomeIsToldFromAnOutage(t *testing.T) {
	for err, want := range map[error]metav1.StatusReason{eventlog.ErrUnavailable: "ServiceUnavailable", eventlog.ErrOutcomeUnknown: "OutcomeUnknown"} {
		status := new(server).statusOf(t.Context(), fmt.Errorf("write the event log: %w", err))
		assert.Equal(t, int32(http.StatusServiceUnavailable), status.Code)
		assert.Equal(t, want, status.Reason)
	}
}
