package web

import (
	"slices"
	"strings"
	"unicode"
)

// named is what a search looks at.
type named struct {
	Name string
	// Labels are "key=value", in order.
	Labels []string
	// text has the name and the labels in lower case, each between spaces.
	text string
}

func newNamed(name string, labels map[string]string) named {
	n := named{Name: name}
	for key, value := range labels {
		n.Labels = append(n.Labels, key+"="+value)
	}
	slices.Sort(n.Labels)
	n.text = strings.ToLower(" " + name + " " + strings.Join(n.Labels, " ") + " ")
	return n
}

// search is terms that must all hold.
type search []term

type term struct {
	part   string
	absent bool
}

// parseSearch takes "key=value" and "key!=value" for a whole label, "key=" for any value, and other words for a part of the name or of a label.
func parseSearch(text string) (s search) {
	const maxBytes = 512
	text = strings.ToLower(text[:min(len(text), maxBytes)])
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		t := term{part: word}
		if key, value, isLabel := strings.Cut(word, "="); isLabel {
			key, t.absent = strings.CutSuffix(key, "!")
			if t.part = " " + key + "="; value != "" {
				t.part += value + " "
			}
		}
		s = append(s, t)
	}
	return s
}

func (s search) finds(n named) bool {
	return !slices.ContainsFunc(s, func(t term) bool { return strings.Contains(n.text, t.part) == t.absent })
}
