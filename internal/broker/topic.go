package broker

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxTopicBytes = 1024

func validTopic(topic string) bool {
	return validFilter(topic) && !hasWildcard(topic)
}

func validFilter(filter string) bool {
	if filter == "" || len(filter) > maxTopicBytes || !utf8.ValidString(filter) || strings.ContainsFunc(filter, unicode.IsControl) {
		return false
	}
	levels := strings.Split(filter, "/")
	for i, level := range levels {
		if hasWildcard(level) && level != "+" && (level != "#" || i != len(levels)-1) {
			return false
		}
	}
	return true
}

func hasWildcard(filter string) bool { return strings.ContainsAny(filter, "+#") }

// covers reports whether filter matches every topic that other does. Other may be a plain topic.
func covers(filter, other string) bool {
	if strings.HasPrefix(other, "$") && hasWildcard(filter[:1]) {
		return false // MQTT keeps such topics from a leading wildcard.
	}
	for {
		level, rest, more := strings.Cut(filter, "/")
		otherLevel, otherRest, otherMore := strings.Cut(other, "/")
		switch {
		case level == "#":
			return true
		case otherLevel == "#", level != "+" && level != otherLevel:
			return false
		case !more || !otherMore:
			return more == otherMore || rest == "#"
		}
		filter, other = rest, otherRest
	}
}

func anyCovers(filters []string, other string) bool {
	return slices.ContainsFunc(filters, func(filter string) bool { return covers(filter, other) })
}

// shape has a byte for each level of a filter: its wildcard, or a dot for a name.
type shape string

func shapeOf(filter string) shape {
	var levels []byte
	for level := range strings.SplitSeq(filter, "/") {
		if !hasWildcard(level) {
			level = "."
		}
		levels = append(levels, level[0])
	}
	return shape(levels)
}

// filterFor returns the only filter of the shape that can match a topic, or "".
func (s shape) filterFor(topic string) string {
	levels := strings.Split(topic, "/")
	if s[len(s)-1] == '#' && len(levels) >= len(s)-1 {
		levels = append(levels[:len(s)-1], "#")
	}
	if len(levels) != len(s) {
		return ""
	}
	for i := range levels {
		if s[i] == '+' {
			levels[i] = "+"
		}
	}
	return strings.Join(levels, "/")
}
