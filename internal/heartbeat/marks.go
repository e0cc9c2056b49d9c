package heartbeat

import (
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"

	"github.com/spokewire/spokewire/pkg/bundle"
)

// This file has the marks that Spokewire's agent puts on OCM's own events.

// Annotations of a status that must not count as a receipt, and so echoes no digest.
const (
	lostAnnotation    = "spokewire.io/lost"
	refusedAnnotation = "spokewire.io/refused"
)

// skipExtension is on a spec resync request to all sources.
const skipExtension = "spokewireskip"

// AsLost returns the header for a version that is on the cluster, and whose spec the agent has lost.
func AsLost(recorded bundle.Header) bundle.Header {
	recorded.Annotations = map[string]string{lostAnnotation: recorded.Digest()}
	return recorded
}

// Lost undoes [AsLost]. The digest is empty if the cluster does not record it.
func Lost(h bundle.Header) (digest string, lost bool) {
	digest, lost = h.Annotations[lostAnnotation]
	return digest, lost
}

// AsRefused returns the header for a version that the agent got and does not hold.
func AsRefused(h bundle.Header) bundle.Header {
	h.Annotations = map[string]string{refusedAnnotation: "true"}
	return h
}

// IsRefused reports whether a header is from [AsRefused].
func IsRefused(h bundle.Header) bool { return h.Annotations[refusedAnnotation] != "" }

// Skip says that a request leaves out the bundles of some sources, which have the digest instead.
func Skip(request *event.Event, sources []string) {
	if len(sources) > 0 {
		request.SetExtension(skipExtension, strings.Join(sources, ","))
	}
}

// Skips reports whether a request is not meant for a source.
func Skips(request event.Event, source string) bool {
	list, _ := request.Extensions()[skipExtension].(string)
	return slices.Contains(strings.Split(list, ","), source)
}
