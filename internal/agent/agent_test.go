package agent

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func TestOnlyADeleteThatWasReportedNeedsNoPassAtStart(t *testing.T) {
	reported := func(version int32, condition string) bundle.Status {
		return bundle.Status{Header: bundle.Header{Version: version}, Work: fixture.Status(condition, "")}
	}
	tombstone := inbox.Entry{Spec: fixture.Delete("shop", 4), Settled: true}
	assert.True(t, isOver(tombstone, reported(4, "Deleted")))
	assert.False(t, isOver(tombstone, reported(4, "Deleting")))
	assert.False(t, isOver(tombstone, reported(2, "Deleted")), "that was an earlier bundle of this name")
	assert.False(t, isOver(inbox.Entry{Spec: tombstone.Spec}, reported(4, "Deleted")))
}
