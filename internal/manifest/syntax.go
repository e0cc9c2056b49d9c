package manifest

import (
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// searchedBytes bounds the search for a fault's line, which parses a document some twenty times.
const searchedBytes = 512 << 10

var (
	parserPrefix    = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	startsAsComment = regexp.MustCompile(`(?m)^\s*//`)
)

// faultIn returns what the parser has against some lines, and the index that it blames. The problem is empty if they are valid.
func faultIn(lines []string) (problem string, index int) {
	_, err := parseYAML(strings.Join(lines, ""))
	if err == nil {
		return "", 0
	}
	return splitFault(err)
}

// splitFault gives -1 if the parser names no line.
func splitFault(fault error) (problem string, index int) {
	if match := parserPrefix.FindStringSubmatch(fault.Error()); match != nil {
		index, _ = strconv.Atoi(match[1])
	}
	return parserPrefix.ReplaceAllString(fault.Error(), ""), index - 1
}

// locateFault finds the first line with which a document fails in this way. The parser's own
// number is missing for some faults, and for others is where the enclosing map starts.
func locateFault(lines []string, problem string, blamed int) int {
	for start, end := 0, 1; start < len(lines); start, end = end, end+1 {
		size := len(lines[start])
		for ; end < len(lines) && !strings.HasPrefix(lines[end], "---"); end++ {
			size += len(lines[end])
		}
		if size > searchedBytes && start <= blamed && blamed < end {
			break
		}
		found, within := faultIn(lines[start:end])
		if found != problem {
			continue
		} else if size > searchedBytes {
			return min(start+max(within, 0), end-1)
		}
		return start + sort.Search(end-start-1, func(i int) bool {
			shorter, at := faultIn(lines[start : start+i+1])
			return shorter == problem && at == within
		})
	}
	return min(max(blamed, 0), len(lines)-1)
}

func explainSyntax(text string, fault error) error {
	lines := slices.Collect(strings.Lines(text))
	problem, blamed := splitFault(fault)
	index, advice := locateFault(lines, problem, blamed), "check the indentation, quotes and brackets here"
	switch line, above := lines[index], strings.Join(lines[max(index-2, 0):index+1], ""); {
	case strings.Contains(problem, "max depth"):
		return tooDeep(index + 1)
	case strings.Contains(problem, "anchor"):
		problem = "an alias has no anchor" // Its name may be a password that starts with a star.
		advice = "define it with & further up, or put the value in quotes"
	case strings.Contains(problem, "control characters"):
		advice = `write them as escapes, such as "\e", in double quotes`
	case strings.Contains(line, "${spokewire:") && strings.ContainsAny(strings.ReplaceAll(line, "${", ""), "{["):
		advice = "within { } or [ ], put a placeholder in quotes"
	case strings.Contains(line, "{{"):
		advice = templateAdvice
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		advice = "indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		advice = "remove the Markdown fence"
	case strings.Contains(above, "\u00a0"):
		advice = "replace the no-break spaces here or just above, which come with a copy from a page"
	case startsAsComment.MatchString(above):
		advice = "neither YAML nor JSON has // comments"
	}
	return errorAt(index+1, "not valid YAML: %s; %s", problem, advice)
}

const templateAdvice = `if this is a template, render it first, as with "helm template"`
