package rules

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/itchyny/gojq"
)

const (
	jqTimeout   = time.Second
	maxJQPlaces = 10_000
)

// compileJQ asks jq for path(text), which are the places that del(text) would remove.
func compileJQ(text string) (locator, error) {
	query, err := gojq.Parse(text)
	if err != nil {
		return nil, err
	}
	if query.Term == nil && query.Right == nil {
		return nil, errors.New(`must be a path expression, such as ".spec.replicas"`)
	}
	code, err := gojq.Compile(&gojq.Query{Term: &gojq.Term{Type: gojq.TermTypeFunc, Func: &gojq.Func{Name: "path", Args: []*gojq.Query{query}}}})
	if err != nil {
		return nil, err
	}
	return func(object map[string]any) ([]Location, error) {
		input, err := withJQNumbers(object)
		if err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(context.Background(), jqTimeout)
		defer cancel()
		var locations []Location
		results := code.RunWithContext(ctx, input)
		for result, more := results.Next(); more; result, more = results.Next() {
			steps, isPath := result.([]any)
			switch {
			case ctx.Err() != nil:
				return nil, fmt.Errorf("it ran for more than %s: %w", jqTimeout, ctx.Err())
			case !isPath: // jq's own message quotes values.
				return nil, errors.New(`it is no path in this object; if a list or a map may be missing, iterate with "[]?"`)
			}
			if locations = append(locations, resolve(input, steps, nil)...); len(locations) > maxJQPlaces {
				return nil, fmt.Errorf("it selects more than %d places", maxJQPlaces)
			}
		}
		return locations, nil
	}, nil
}

// withJQNumbers returns a copy without int64, which gojq does not take.
func withJQNumbers(object map[string]any) (input any, _ error) {
	encoded, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	err = decoder.Decode(&input)
	return input, err
}

// resolve spells out the negative indexes of a jq path, and a slice at its end.
func resolve(node any, steps []any, at Location) []Location {
	if len(steps) == 0 {
		return []Location{at}
	}
	items, _ := node.([]any)
	step := steps[0]
	if bounds, isSlice := step.(map[string]any); isSlice {
		first, end := max(index(bounds["start"], 0, len(items)), 0), min(index(bounds["end"], len(items), len(items)), len(items))
		if len(steps) > 1 { // The next step counts from the slice's start.
			return resolve(node, append([]any{first + index(steps[1], 0, end-first)}, steps[2:]...), at)
		}
		var locations []Location
		for i := first; i < end; i++ {
			locations = append(locations, slices.Concat(at, Location{i}))
		}
		return locations
	}
	if _, isKey := step.(string); !isKey {
		step = index(step, len(items), len(items))
	}
	child, _ := descend(node, step)
	return resolve(child, steps[1:], slices.Concat(at, Location{step}))
}

func index(number any, otherwise, length int) int {
	var i int
	if _, err := fmt.Sscan(fmt.Sprint(number), &i); err != nil { // jq has four types of number.
		return otherwise
	}
	if i < 0 {
		return i + length
	}
	return i
}
