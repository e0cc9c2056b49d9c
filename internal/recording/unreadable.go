package recording

import (
	"errors"
	"slices"
	"strings"

	"github.com/cloudevents/sdk-go/v2/event"
)

// unreadable is the data that stands for a message which was no valid CloudEvent.
type unreadable struct {
	Error      string            `json:"error"`
	Attributes map[string]string `json:"attributes,omitempty"`
	Payload    []byte            `json:"payload,omitempty"`
}

func newUnreadable(e event.Event, cause error) unreadable {
	u := unreadable{Error: describe(cause), Attributes: map[string]string{}, Payload: e.Data()}
	for name, value := range e.Extensions() {
		u.Attributes[name] = textOf(value)
	}
	for _, a := range coreAttributes(e) {
		if a.value != "" {
			u.Attributes[a.name] = a.value
		}
	}
	return u
}

// restore returns enough of the event to tell which bundle it was about.
func (u unreadable) restore() (event.Event, error) {
	e := event.New()
	e.SetType(u.Attributes["type"])
	e.SetSource(u.Attributes["source"])
	for name, value := range u.Attributes {
		_ = e.Context.SetExtension(name, value) // It refuses the core attributes.
	}
	return e, errors.New(u.Error)
}

// describe makes one line of an error of the SDK's, which lists faults in random order and
// quotes the text around them, Secrets and all.
func describe(err error) string {
	text, _, _ := strings.Cut(err.Error(), ", error found in #")
	faults := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	slices.Sort(faults)
	return strings.Join(faults, "; ")
}
