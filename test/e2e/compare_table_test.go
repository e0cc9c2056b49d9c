package e2e

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
)

type contender string

const (
	floor contender = "floor"
	ours  contender = "ours"
	stock contender = "OCM"
)

type figure string

const (
	convergence       figure = "All applied and available, s"
	requestsPerBundle figure = "API requests per bundle"
	agentCPU          figure = "Agent CPU to converge, s"
	hubCPU            figure = "Hub CPU meanwhile, s"
	planeCPU          figure = "API server and etcd CPU meanwhile, s"
	specToApplied     figure = "Spec to Applied, p50, ms"
	feedbackDelay     figure = "Status change to feedback, p99, ms"
	driftRepair       figure = "Drift repair, p99, ms"
	idleRequests      figure = "API requests per idle minute, watches aside"
	emptyMemory       figure = "Memory, empty, MiB"
	loadedMemory      figure = "Memory with the bundles, MiB"
	peakMemory        figure = "Memory at its peak, MiB"
	binarySize        figure = "Stripped binary, MB"
	bytesUp           figure = "Bytes up per bundle"
	hubWriteRate      figure = "Durable writes per second at the hub"
)

// target bounds our figure, or its ratio to another contender's. With no limit it only shows that ratio.
type target struct {
	figure  figure
	against contender
	limit   float64
	atLeast bool
}

var targets = []target{
	{figure: convergence, against: floor, limit: 1.7},
	{figure: requestsPerBundle, limit: 6},
	{figure: agentCPU, against: stock, limit: 0.25},
	{figure: planeCPU, against: floor},
	{figure: hubCPU, against: stock},
	{figure: specToApplied, against: floor, limit: 2},
	{figure: feedbackDelay, against: stock, limit: 0.01},
	{figure: driftRepair, limit: 1000},
	{figure: idleRequests, limit: 0},
	{figure: emptyMemory, against: stock, limit: 0.45},
	{figure: loadedMemory, against: stock, limit: 0.45},
	{figure: peakMemory, against: stock},
	{figure: binarySize, limit: 30},
	{figure: bytesUp, against: stock, limit: 0.25},
	{figure: hubWriteRate, against: stock, limit: 3, atLeast: true},
}

// figures are one contender's in one round.
type figures map[figure]float64

// rounds has a value for each round.
type rounds []float64

type table map[contender]map[figure]rounds

func (t table) add(who contender, round figures) {
	if t[who] == nil {
		t[who] = map[figure]rounds{}
	}
	for f, value := range round {
		t[who][f] = append(t[who][f], value)
	}
}

func (r rounds) median() float64 {
	sorted := slices.Sorted(slices.Values(r))
	return (sorted[(len(r)-1)/2] + sorted[len(r)/2]) / 2
}

// over pairs each round with the same round of another.
func (r rounds) over(other rounds) (ratios rounds) {
	for i := range min(len(r), len(other)) {
		ratios = append(ratios, r[i]/other[i])
	}
	return ratios
}

func (r rounds) String() string {
	if len(r) == 0 {
		return ""
	}
	if low, high := digits(slices.Min(r)), digits(slices.Max(r)); low != high {
		return fmt.Sprintf("%s (%s to %s)", digits(r.median()), low, high)
	}
	return digits(r.median())
}

func digits(value float64) string {
	if math.IsInf(value, 1) {
		return "over " + digits(float64(driftPatience.Milliseconds()))
	} else if value >= 100 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 3, 64)
}

// judge returns the cells of the ratio, the target and the verdict, which goes by the median.
func (g target) judge(t table) []string {
	judged, ratio, wanted := t[ours][g.figure], "", "at most "+digits(g.limit)
	if g.atLeast {
		wanted = "at least " + digits(g.limit)
	}
	if g.against != "" {
		judged, wanted = judged.over(t[g.against][g.figure]), wanted+" x "+string(g.against)
		if len(judged) > 0 {
			ratio = judged.String() + " x " + string(g.against)
		}
	}
	switch {
	case g.against != "" && g.limit == 0:
		return []string{ratio, "", ""}
	case len(judged) == 0:
		return []string{ratio, wanted, "not measured"}
	case judged.median() == g.limit || (judged.median() > g.limit) == g.atLeast:
		return []string{ratio, wanted, "met"}
	}
	return []string{ratio, wanted, "missed"}
}

func (t table) compared() string {
	rows := [][]string{{"Figure", "Floor", "Ours", "OCM", "Ratio", "Target", ""}}
	for _, g := range targets {
		rows = append(rows, append([]string{string(g.figure), t[floor][g.figure].String(), t[ours][g.figure].String(), t[stock][g.figure].String()}, g.judge(t)...))
	}
	return markdown(rows)
}

// grownFrom compares a run of scale times the work with the medians of a smaller one.
func (t table) grownFrom(small table, scale float64) string {
	rows := [][]string{{"Figure", "Value", "Growth", "Target", ""}}
	row := func(title string, who contender, f figure) float64 {
		growth := t[who][f].median() / small[who][f].median()
		rows = append(rows, []string{title, t[who][f].String(), digits(growth) + " x", "", ""})
		return growth
	}
	row("The floor, s", floor, convergence)
	for _, f := range []figure{convergence, agentCPU, loadedMemory, peakMemory} {
		verdict := "met"
		if row(string(f), ours, f) > scale {
			verdict = "missed"
		}
		copy(rows[len(rows)-1][3:], []string{"at most " + digits(scale) + " x", verdict})
	}
	return markdown(rows)
}

func markdown(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	for _, row := range slices.Insert(rows, 1, slices.Repeat([]string{"---"}, len(rows[0]))) {
		fmt.Fprintln(columns, "|", strings.Join(row, "\t| ")+"\t|")
	}
	_ = columns.Flush() // A Builder cannot fail.
	return text.String()
}

func TestTheComparisonJudgesTheMedianOfEachRoundsOwnRatio(t *testing.T) {
	results := table{}
	for _, round := range [][2]float64{{10, 18}, {20, 30}, {5, 8}} {
		results.add(floor, figures{convergence: round[0], specToApplied: 1})
		results.add(ours, figures{convergence: round[1], specToApplied: 2.1, agentCPU: 1, driftRepair: math.Inf(1), idleRequests: 0, hubWriteRate: 29})
		results.add(stock, figures{hubWriteRate: 10})
	}
	text := strings.Join(strings.Fields(results.compared()), " ")
	for _, row := range []string{
		"| 10 (5 to 20) | 18 (8 to 30) | | 1.6 (1.5 to 1.8) x floor | at most 1.7 x floor | met |",
		"| 2.1 x floor | at most 2 x floor | missed |",
		"| 1 | | | at most 0.25 x OCM | not measured |",
		"| over 15000 | | | at most 1000 | missed |",
		"| 0 | | | at most 0 | met |",
		"| 2.9 x OCM | at least 3 x OCM | missed |",
	} {
		assert.Contains(t, text, row)
	}
}
