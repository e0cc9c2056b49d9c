package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyTheEndOfAStreamIsNoFailure(t *testing.T) {
	const added = `{"type": "ADDED", "object": {"metadata": {"name": "a"}}}` + "\n"
	for text, want := range map[string]string{
		added:             "a",
		added + added[:9]: "a",
		added + `{"type": "ERROR", "object": {"code": 500, "message": "read: connection reset by peer"}}` + added: "a failed",
		added + `{"type": "ADDED", "object": 1}`: "a failed",
	} {
		var got []string
		for e, err := range eventsIn(strings.NewReader(text)) {
			if got = append(got, e.name); err != nil {
				got[len(got)-1] = "failed"
			}
		}
		assert.Equal(t, want, strings.Join(got, " "), text)
	}
}
