package replay

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spokewire/spokewire/internal/printable"
)

// Printer is where a replay goes: [Text] or [JSON]. An error in writing shows at the next flush.
type Printer interface {
	step(Step)
	flush() error
	end(Report) error
	abort(cause error) error
}

const printBufferBytes = 64 << 10

// Text returns a printer for people.
func Text(w io.Writer) Printer { return &textPrinter{w: bufio.NewWriterSize(w, printBufferBytes)} }

type textPrinter struct {
	w       *bufio.Writer
	started bool
}

// row has fixed widths, since the rows to come are not known.
func (p *textPrinter) row(line, time, subject, kind, verdict, message string) {
	if verdict != "" {
		message = verdict + ": " + message
	}
	text := fmt.Sprintf("%-5s  %-24s  %-18s  %-12s  %s", line, time, printable.Line(subject), printable.Line(kind), printable.Line(message))
	_, _ = p.w.WriteString(strings.TrimRight(text, " "))
	_ = p.w.WriteByte('\n')
}

func (p *textPrinter) step(s Step) {
	if !p.started {
		p.started = true
		p.row("LINE", "TIME", "BUNDLE", "EVENT", "", "DETAIL")
	}
	subject := s.Cluster
	if s.Version != nil {
		subject += "/" + s.Bundle + " v" + strconv.Itoa(int(*s.Version))
	}
	if s.Actor != "" {
		s.Message += " (by " + s.Actor + ")"
	}
	line := strconv.Itoa(s.Line)
	p.row(line, s.Time, subject, s.Kind, inWords(string(s.Verdict)), s.Message)
	for _, a := range s.Anomalies {
		p.row(line, "", subject, "ANOMALY", "", a.Message)
	}
}

func inWords(verdict string) string { return strings.ReplaceAll(verdict, "_", " ") }

func (p *textPrinter) flush() error      { return p.w.Flush() }
func (p *textPrinter) abort(error) error { return p.flush() }

func (p *textPrinter) end(r Report) error {
	var findings []string
	table := tabwriter.NewWriter(p.w, 0, 0, 3, ' ', 0)
	if len(r.Bundles) > 0 {
		fmt.Fprintln(table, "\nCLUSTER\tBUNDLE\tVERSION\tSTATE\tOBJECTS\tLAST STATUS")
	}
	for _, b := range r.Bundles {
		status := "-"
		if b.Status != nil {
			status = fmt.Sprintf("v%d: %s", b.Status.Version, b.Status.Summary)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%d\t%s\n", printable.Line(b.Cluster), printable.Line(b.Bundle), b.Version, b.State, len(b.Objects), printable.Line(status))
		for _, a := range b.Anomalies {
			findings = append(findings, fmt.Sprintf("ANOMALY %s/%s: %s", b.Cluster, b.Bundle, a.Message))
		}
	}
	_ = table.Flush()
	p.paragraph(findings)
	p.paragraph(comparisonLines(r.Bundles))
	p.paragraph(r.Summary.lines())
	return p.flush()
}

func (p *textPrinter) paragraph(lines []string) {
	if len(lines) > 0 {
		fmt.Fprintln(p.w)
	}
	for _, line := range lines {
		fmt.Fprintln(p.w, printable.Line(line))
	}
}

func comparisonLines(bundles []Final) (lines []string) {
	for _, b := range bundles {
		if b.Spoke != nil {
			lines = append(lines, fmt.Sprintf("On the spoke, %s v%d: %s", b.Bundle, b.Version, b.Spoke.Message))
			for _, difference := range b.Spoke.Differences {
				lines = append(lines, "  "+difference)
			}
		}
	}
	return lines
}

func (s Summary) lines() []string {
	var verdicts []string
	for _, verdict := range slices.Sorted(maps.Keys(s.Verdicts)) {
		verdicts = append(verdicts, fmt.Sprintf("%d %s", s.Verdicts[verdict], inWords(verdict)))
	}
	lines := []string{fmt.Sprintf("Events: %d. Verdicts: %s. Anomalies: %d.", s.Events, cmp.Or(strings.Join(verdicts, ", "), "none"), s.Anomalies)}
	if s.Gaps > 0 {
		lines = append(lines, fmt.Sprintf("The recording has %d gap(s), so the agent may have seen more.", s.Gaps))
	}
	if s.CutOffAt > 0 {
		lines = append(lines, fmt.Sprintf("The recording is cut off in line %d, and was replayed up to there.", s.CutOffAt))
	}
	if s.StoppedBefore > 0 {
		lines = append(lines, fmt.Sprintf("Stopped before line %d.", s.StoppedBefore))
	}
	return lines
}

// JSON returns a printer of one document: the steps as "events", and then the [Report] or an "error".
func JSON(w io.Writer) Printer { return &jsonPrinter{w: bufio.NewWriterSize(w, printBufferBytes)} }

type jsonPrinter struct {
	w       *bufio.Writer
	started bool
}

func (p *jsonPrinter) step(s Step) {
	before := ",\n"
	if !p.started {
		p.started, before = true, "{\"events\":[\n"
	}
	p.write(before, s)
}

func (p *jsonPrinter) write(before string, value any) {
	text, _ := json.Marshal(value) // Texts and numbers cannot fail.
	_, _ = p.w.WriteString(before)
	_, _ = p.w.Write(text)
}

func (p *jsonPrinter) flush() error { return p.w.Flush() }

func (p *jsonPrinter) end(r Report) error {
	if !p.started {
		fmt.Fprint(p.w, `{"events":[`)
	}
	p.write("\n],\n\"bundles\":", r.Bundles)
	p.write(",\n\"summary\":", r.Summary)
	fmt.Fprintln(p.w, "}")
	return p.flush()
}

func (p *jsonPrinter) abort(cause error) error {
	if p.started {
		p.write("\n],\n\"error\":", cause.Error())
		fmt.Fprintln(p.w, "}")
	}
	return p.flush()
}

// silent is the printer of a first reading.
type silent struct{}

func (silent) step(Step)         {}
func (silent) flush() error      { return nil }
func (silent) end(Report) error  { return nil }
func (silent) abort(error) error { return nil }
