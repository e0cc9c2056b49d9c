package transport

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Topics holds OCM's topic patterns. In each, "+" may stand for the source or the
// cluster, and a "$share/GROUP/" prefix shares the subscription.
type Topics struct {
	// SourceEvents carries events to one cluster: sources/S/clusters/C/sourceevents.
	SourceEvents string `json:"sourceEvents"`
	// AgentEvents carries events to one source: sources/S/clusters/C/agentevents.
	AgentEvents string `json:"agentEvents"`
	// SourceBroadcast, if set, reaches all clusters: sources/S/sourcebroadcast.
	SourceBroadcast string `json:"sourceBroadcast,omitempty"`
	// AgentBroadcast, if set, reaches all sources: clusters/C/agentbroadcast.
	AgentBroadcast string `json:"agentBroadcast,omitempty"`
}

// Address is the source and the cluster that a topic names. A part is empty
// where the topic has none, or has a wildcard.
type Address struct {
	Source, Cluster string
}

const (
	namePattern  = `[a-z0-9-]+`
	sharePattern = `^(\$share/[^/+#]+/)?`
	levelPattern = `[a-z]+/(` + namePattern + `|\+)/`
)

var (
	nameForm   = regexp.MustCompile(`^` + namePattern + `$`)
	shareForm  = regexp.MustCompile(sharePattern)
	topicForms = regexp.MustCompile(sharePattern + levelPattern + `(` + levelPattern + `(source|agent)events|(source|agent)broadcast)$`)
)

// DefaultTopics returns the usual patterns, for any source and cluster.
func DefaultTopics() Topics {
	return Topics{
		SourceEvents:    "sources/+/clusters/+/sourceevents",
		AgentEvents:     "sources/+/clusters/+/agentevents",
		SourceBroadcast: "sources/+/sourcebroadcast",
		AgentBroadcast:  "clusters/+/agentbroadcast",
	}
}

// Validate checks the form of each pattern.
func (t Topics) Validate() error {
	usual := DefaultTopics()
	var errs []error
	check := func(key, pattern, example string, required bool) {
		fits := topicForms.MatchString(pattern) && strings.HasSuffix(pattern, "/"+strings.ToLower(key))
		if !fits && (required || pattern != "") {
			errs = append(errs, fmt.Errorf("topics.%s is %q; it must have the form %q, with a name or + for each +", key, pattern, example))
		}
	}
	check("sourceEvents", t.SourceEvents, usual.SourceEvents, true)
	check("agentEvents", t.AgentEvents, usual.AgentEvents, true)
	check("sourceBroadcast", t.SourceBroadcast, usual.SourceBroadcast, false)
	check("agentBroadcast", t.AgentBroadcast, usual.AgentBroadcast, false)
	return errors.Join(errs...)
}

// For puts the parts of an address in place of the wildcards. It fails if a name
// is not fit for a topic, or if a pattern already names another.
func (t Topics) For(a Address) (Topics, error) {
	for _, pattern := range []*string{&t.SourceEvents, &t.AgentEvents, &t.SourceBroadcast, &t.AgentBroadcast} {
		filled, err := fill(*pattern, a)
		if err != nil {
			return Topics{}, err
		}
		*pattern = filled
	}
	return t, nil
}

// TopicFor returns the topic to publish on for a pattern and an address.
func TopicFor(pattern string, a Address) (string, error) {
	topic, err := fill(shareForm.ReplaceAllString(pattern, ""), a)
	if err == nil && (topic == "" || strings.Contains(topic, "+")) {
		return "", fmt.Errorf("cannot publish on %q: it does not name one receiver", topic)
	}
	return topic, err
}

// AddressOf reads the address in a topic or a pattern.
func AddressOf(topic string) Address {
	source, cluster := addressLevels(strings.Split(topic, "/"))
	return Address{strings.TrimPrefix(*source, "+"), strings.TrimPrefix(*cluster, "+")}
}

func fill(pattern string, a Address) (string, error) {
	levels := strings.Split(pattern, "/")
	source, cluster := addressLevels(levels)
	for _, part := range []struct {
		level      *string
		role, name string
	}{{source, "source", a.Source}, {cluster, "cluster", a.Cluster}} {
		switch {
		case part.name == "" || *part.level == "":
		case !nameForm.MatchString(part.name):
			return "", fmt.Errorf("%s %q cannot be part of a topic: use lower-case letters, digits and hyphens", part.role, part.name)
		case *part.level != "+" && *part.level != part.name:
			return "", fmt.Errorf("topic %q is for %s %q, not %q", pattern, part.role, *part.level, part.name)
		default:
			*part.level = part.name
		}
	}
	return strings.Join(levels, "/"), nil
}

// addressLevels points at the levels that hold the source and the cluster, or at
// an empty string where there is none.
func addressLevels(levels []string) (source, cluster *string) {
	last := len(levels) - 1
	switch kind := levels[last]; {
	case last >= 4 && (kind == "sourceevents" || kind == "agentevents"):
		return &levels[last-3], &levels[last-1]
	case last >= 2 && kind == "sourcebroadcast":
		return &levels[last-1], new(string)
	case last >= 2 && kind == "agentbroadcast":
		return new(string), &levels[last-1]
	}
	return new(string), new(string)
}
