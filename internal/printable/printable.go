// Package printable keeps text from users and clusters from driving a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode"
)

// Line escapes every character that is not visible text, such as a tab, a newline or an escape.
func Line(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// Lines is Line for text whose newlines are meant.
func Lines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Line(line)
	}
	return strings.Join(lines, "\n")
}
