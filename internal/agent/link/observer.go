package link

import (
	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Observer is told what a link has done. Its methods must not block or change what they are given.
type Observer interface {
	Connected()
	// Disconnected is also called for each attempt to connect that fails.
	Disconnected(cause error)
	// Decided comes once the decision is durable, and before anything acts on it. Namesake is
	// a held bundle with the same resource ID, or empty.
	Decided(m transport.Message, d inbox.Decision, namesake inbox.Key)
	Malformed(transport.Message)
	// Recovered is given a version that is on the cluster, and that the state lacked.
	Recovered(bundle.Header)
	// Reported is given each status that says something new, whether or not it can be sent.
	Reported(bundle.Status)
}

type unobserved struct{}

func (unobserved) Connected()                                           {}
func (unobserved) Disconnected(error)                                   {}
func (unobserved) Decided(transport.Message, inbox.Decision, inbox.Key) {}
func (unobserved) Malformed(transport.Message)                          {}
func (unobserved) Recovered(bundle.Header)                              {}
func (unobserved) Reported(bundle.Status)                               {}
