package link

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
)

// The pause after a status. The longest keeps a bundle that never rests within a second of the truth.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 800 * time.Millisecond
)

// pause is the time after a bundle's status in which its changes are gathered into one.
// The outbox's lock guards it.
type pause struct {
	length  time.Duration
	changes int
	// taken is the last status that went to the broker.
	taken bundle.Status
}

// nextPause grows while changes come faster than statuses go, and is zero once they stop.
func nextPause(length time.Duration, changes int) time.Duration {
	switch changes {
	case 0:
		return 0
	case 1:
		return max(length/2, shortestPause)
	}
	return min(length*2, longestPause)
}

// pace has a changed status sent: at once if it is urgent or the bundle has been quiet, or else when its pause ends.
func (o *outbox) pace(k inbox.Key, urgent bool) {
	p := o.pauses[k]
	if p != nil && !urgent {
		p.changes++
		return
	}
	if o.unsent[k] = codec.Update; p == nil {
		p = &pause{length: shortestPause}
		o.pauses[k] = p
		o.endPauseLater(k, p)
	}
}

func (o *outbox) endPauseLater(k inbox.Key, p *pause) {
	time.AfterFunc(p.length, func() {
		o.edit(func() {
			if p.length = nextPause(p.length, p.changes); p.length == 0 {
				delete(o.pauses, k)
				return
			}
			if p.changes = 0; !equality.Semantic.DeepEqual(p.taken, o.newest[k]) { // It may have changed back.
				o.unsent[k] = codec.Update
			}
			o.endPauseLater(k, p)
		})
	})
}
