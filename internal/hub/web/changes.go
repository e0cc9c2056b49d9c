package web

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/specdiff"
)

const changesPerPage, linesPerChange = 20, 400

// changes is one page of the diff between two versions. A version is 0 where there is none.
type changes struct {
	From, To int64
	Items    []change
	Pager    pager
	// Missing says why the version in the parameter "from" is not shown.
	Missing string
}

type change struct {
	Title, Verb    string
	Added, Removed int
	Lines          some[diffLine]
}

// diffLine has its numbers on the left and on the right, or 0.
type diffLine struct {
	Class, Text string
	Old, New    int
}

// changes compares a version with that in the parameter "from", or else with the last before it with other content.
func (d *Dashboard) changes(ctx context.Context, v visit, sight store.Sight) (*changes, error) {
	from, err := v.here.number("from", 32)
	if err != nil || sight.IsStray() {
		return &changes{}, err
	}
	version, after := sight.Current.Version, &workv1.ManifestWork{}
	if !sight.Current.Delete {
		after.Labels, after.Spec = sight.Current.Labels, sight.Spec
	}
	c := &changes{To: int64(version)}
	if from != 0 {
		version = int32(from) //nolint:gosec // It was parsed as one.
	}
	before, err := d.config.Store.GetVersion(ctx, v.scope.Cluster, v.scope.Bundle, version, from == 0)
	switch {
	case apierrors.IsNotFound(err) && from != 0:
		c.Missing = fmt.Sprintf("This bundle has no version %d", from)
		return c, nil
	case apierrors.IsNotFound(err):
		before = &workv1.ManifestWork{}
	case err != nil:
		return nil, err
	}

	if before.DeletionTimestamp != nil {
		before.Labels = nil
	}
	all, err := specdiff.Bundles(before, after, d.redactor)
	if err != nil {
		return nil, err
	}
	c.From = before.Generation
	all, c.Pager = paginate(all, changesPerPage, v.here)
	for _, part := range all {
		unified, err := part.Unified("", "")
		if err != nil {
			return nil, err
		}
		c.Items = append(c.Items, newChange(part, unified))
	}
	return c, nil
}

var hunkStart = regexp.MustCompile(`^@@ -(\d+)\S* \+(\d+)`)

func newChange(part specdiff.Change, unified string) change {
	c := change{Title: part.Title, Verb: "changed"}
	if part.Before == nil {
		c.Verb = "added"
	} else if part.After == nil {
		c.Verb = "removed"
	}
	var lines []diffLine
	var left, right int
	for _, text := range linesOf(unified) {
		switch hunk := hunkStart.FindStringSubmatch(text); {
		case hunk != nil:
			left, _ = strconv.Atoi(hunk[1])
			right, _ = strconv.Atoi(hunk[2])
			lines = append(lines, diffLine{Class: "gap"})
		case len(lines) == 0, text == "": // The header.
		case text[0] == '+':
			lines = append(lines, diffLine{"added", text[1:], 0, right})
			right, c.Added = right+1, c.Added+1
		case text[0] == '-':
			lines = append(lines, diffLine{"removed", text[1:], left, 0})
			left, c.Removed = left+1, c.Removed+1
		default:
			lines = append(lines, diffLine{"same", text[1:], left, right})
			left, right = left+1, right+1
		}
	}
	if len(lines) > 1 && max(lines[1].Old, lines[1].New) == 1 { // Nothing is left out above the first line.
		lines = lines[1:]
	}
	c.Lines = firstOf(lines, linesPerChange)
	return c
}
