package statussync

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxMessageBytes keeps a status small when the server quotes a whole object.
const maxMessageBytes = 1024

func condition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: shorten(message, maxMessageBytes)}
}

// shorten cuts the middle, since errors start with the subject and end with the cause.
func shorten(message string, maxBytes int) string {
	const gap = " ... "
	if half := (maxBytes - len(gap)) / 2; len(message) > maxBytes {
		message = message[:half] + gap + message[len(message)-half:]
	}
	return strings.ToValidUTF8(message, "")
}

// stamp sets each transition time, keeping the previous one where the status is the same.
// Times are whole seconds, as they are in JSON.
func stamp(previous []metav1.Condition, now time.Time, conditions ...metav1.Condition) []metav1.Condition {
	for i, c := range conditions {
		conditions[i].LastTransitionTime = metav1.NewTime(now.Truncate(time.Second))
		if before := meta.FindStatusCondition(previous, c.Type); before != nil && before.Status == c.Status {
			conditions[i].LastTransitionTime = before.LastTransitionTime
		}
	}
	return conditions
}
