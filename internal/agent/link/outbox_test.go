package link

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
)

func said(version int32, message any) bundle.Status {
	return bundle.Status{Header: fixture.Spec("shop", version, fixture.Work("")).Header, Work: fixture.Status("Healthy", fmt.Sprint(message))}
}

// after lets time pass in a bubble, and returns the messages that are then to be sent.
func (o *outbox) after(d time.Duration) (messages []string) {
	time.Sleep(d)
	synctest.Wait()
	for _, s := range o.take() {
		messages = append(messages, s.Work.Conditions[0].Message)
	}
	return messages
}

func TestTheFirstChangeGoesAtOnceAndABurstIsGathered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newOutbox()
		o.offer(said(1, "a"))
		assert.Equal(t, []string{"a"}, o.after(0))
		o.offer(said(1, "b"))
		o.offer(said(1, "c"))
		assert.Empty(t, o.after(shortestPause-1))
		assert.Equal(t, []string{"c"}, o.after(1))

		o.offer(said(2, "new version"))
		assert.Equal(t, []string{"new version"}, o.after(0))
		o.offer(said(2, "there"))
		o.offer(said(2, "new version"))
		assert.Empty(t, o.after(time.Minute), "it has changed back")
		assert.Empty(t, o.pauses)

		o.offer(said(2, "new version"))
		assert.Empty(t, o.after(time.Minute))
		o.offer(said(2, "d"))
		assert.Equal(t, []string{"d"}, o.after(0))
	})
}

func TestFlappingCostsABoundedRateAndEndsOnTheTruth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const seconds, perSecond = 60, 100
		o := newOutbox()
		var sent []string
		lastAt := time.Now()
		for i := range seconds * perSecond {
			o.offer(said(1, i))
			if now := o.after(time.Second / perSecond); len(now) > 0 {
				sent, lastAt = append(sent, now...), time.Now()
			}
			require.Less(t, time.Since(lastAt), time.Second)
		}
		sent = append(sent, o.after(longestPause)...)
		assert.InDelta(t, seconds*1.25, len(sent), 4)
		assert.Equal(t, fmt.Sprint(seconds*perSecond-1), sent[len(sent)-1])
	})
}
