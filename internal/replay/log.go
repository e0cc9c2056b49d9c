package replay

import (
	"cmp"
	"encoding/json"
	"path"
	"strings"

	"github.com/spokewire/spokewire/pkg/bundle"
)

const logBundlePrefix = "io.spokewire.bundle."

// finding is what a hub has noted of a bundle, beside the events that it sent and got.
type finding struct {
	kind, message string
	// state, if set, takes the place of what the specs alone would give.
	state string
}

// findings are by the end of the type of an event in the hub's log.
var findings = map[string]finding{
	"diverged":      {"diverged", "the cluster holds this version, which the hub did not send", "diverged"},
	"found":         {"diverged", "the cluster has this bundle, and the hub has no record of it", "diverged"},
	"resolved":      {"resolved", "it has ceased to diverge", ""},
	"lost":          {"lost", "the agent no longer holds it, or does not answer for it", ""},
	"missing":       {"lost", "the agent no longer holds it", ""},
	"lingering":     {"lost", "the agent holds the deleted bundle again", ""},
	"undeliverable": {"undeliverable", "", ""},
	"forgotten":     {"forgotten", "the hub has dropped it, and told the cluster nothing", "forgotten"},
}

func findingIn(d *decoded) (finding, bool) {
	name, isOfBundle := strings.CutPrefix(d.Event.Type(), logBundlePrefix)
	f, known := findings[name]
	return f, known && isOfBundle
}

func (p *player) takeFinding(d *decoded, f finding) error {
	var data struct {
		Version int32  `json:"version"`
		Message string `json:"message"`
		Holding struct {
			Version int32 `json:"version"`
		} `json:"holding"`
	}
	if err := json.Unmarshal(d.Event.Data(), &data); err != nil {
		return err
	}
	_, name := path.Split(d.Event.Subject())
	t := p.track(d.cluster, bundle.Header{Source: d.Event.Source(), ID: d.extension("resourceid"), Name: name})
	version := cmp.Or(data.Version, data.Holding.Version)
	if version == 0 && t.entry != nil {
		version = t.entry.Spec.Version
	}
	p.emit(d.step(f.kind, cmp.Or(data.Message, f.message)).about(t, version))
	if t.hubState, t.hubVersion = f.state, version; f.kind == "lost" {
		t.isAcknowledged = false
	} else if f.kind == "diverged" {
		t.status = nil // It is of a version that no longer runs.
	}
	return nil
}
