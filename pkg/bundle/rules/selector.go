package rules

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Location is a place in an object: a string for each map key, and an int for each list index.
type Location []any

// Selector names places in an object, as an entry of ignoreFields does. It is not safe for concurrent use.
type Selector struct{ expressions []expression }

type expression struct {
	label  string
	locate locator
}

// locator may return places that do not exist.
type locator func(object map[string]any) ([]Location, error)

// CompileSelector compiles JSONPaths without braces, RFC 6901 pointers and jq path expressions.
func CompileSelector(jsonPaths, pointers, jq []string) (*Selector, error) {
	s := &Selector{}
	for _, language := range []struct {
		name    string
		texts   []string
		compile func(string) (locator, error)
	}{{"JSONPath", jsonPaths, compilePathLocator}, {"JSON pointer", pointers, compilePointer}, {"jq expression", jq, compileJQ}} {
		for _, text := range language.texts {
			label := fmt.Sprintf("%s %.200q", language.name, text)
			locate, err := language.compile(text)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", label, err)
			}
			s.expressions = append(s.expressions, expression{label, locate})
		}
	}
	return s, nil
}

// Select returns the places that the object has. An expression that does not fit the
// object gives an error, which quotes none of its values, beside what the others select.
func (s *Selector) Select(object map[string]any) ([]Location, error) {
	var selected []Location
	var errs []error
	for _, e := range s.expressions {
		locations, err := e.locate(object)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", e.label, err))
		}
		selected = append(selected, slices.DeleteFunc(locations, func(l Location) bool { return !l.existsIn(object) })...)
	}
	return selected, errors.Join(errs...)
}

func (l Location) existsIn(node any) bool {
	for _, step := range l {
		var found bool
		if node, found = descend(node, step); !found {
			return false
		}
	}
	return true
}

func descend(node, step any) (any, bool) {
	switch step := step.(type) {
	case string:
		fields, _ := node.(map[string]any)
		child, found := fields[step]
		return child, found
	case int:
		if items, _ := node.([]any); step >= 0 && step < len(items) {
			return items[step], true
		}
	}
	return nil, false
}

var (
	pointerSyntax  = regexp.MustCompile(`^(/([^/~]|~[01])*)+$`)
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
)

func compilePointer(pointer string) (locator, error) {
	if !pointerSyntax.MatchString(pointer) {
		return nil, errors.New(`must start with a slash, as "/spec/replicas" does, and write ~ as ~0 and / as ~1`)
	}
	return func(object map[string]any) ([]Location, error) {
		var location Location
		var node any = object
		for token := range strings.SplitSeq(pointer[1:], "/") {
			var step any = pointerEscapes.Replace(token)
			if _, isList := node.([]any); isList {
				index, err := strconv.ParseUint(token, 10, 31)
				if err != nil {
					return nil, fmt.Errorf("%q is no index, and the object has a list there", token)
				}
				step = int(index)
			}
			location = append(location, step)
			node, _ = descend(node, step)
		}
		return []Location{location}, nil
	}, nil
}

// lastStep splits a JSONPath that ends in .key, ..key, ['key'] or .*. A key may hold escaped dots.
var lastStep = regexp.MustCompile(`^\$?(|.*[^\\.])(?:(\.\.?)((?:[^\\.\[\]]|\\.)+)|\['([^']+)'\])$`)

// compilePathLocator works round the library, which returns values and not their places:
// it finds the maps that hold the last key, or are the items meant, by their identity.
func compilePathLocator(text string) (locator, error) {
	path, err := CompilePath(text)
	if err != nil {
		return nil, err
	}
	var key string
	var atAnyDepth bool
	if match := lastStep.FindStringSubmatch(text); match != nil {
		key, atAnyDepth, path = strings.ReplaceAll(match[3]+match[4], `\`, ""), match[2] == "..", nil
		if match[1] != "" {
			if path, err = CompilePath(match[1]); err != nil {
				return nil, err
			}
		}
	}
	return func(object map[string]any) (locations []Location, err error) {
		matches := []any{object}
		if path != nil {
			matches, err = path.Find(object)
		}
		wanted := map[uintptr]bool{}
		want := func(fields map[string]any, _ Location) { wanted[reflect.ValueOf(fields).Pointer()] = true }
		for _, match := range matches {
			if fields, isMap := match.(map[string]any); atAnyDepth {
				visitMaps(match, nil, want)
			} else if isMap {
				want(fields, nil)
			} else if key == "" {
				return nil, errors.New("a JSONPath must end in a key or select objects; use a JSON pointer or jq for other values")
			}
		}
		visitMaps(object, nil, func(fields map[string]any, at Location) {
			if wanted[reflect.ValueOf(fields).Pointer()] {
				locations = append(locations, placesOf(key, fields, at)...)
			}
		})
		return locations, err
	}, nil
}

// placesOf returns the place of a key in a map, of every key for "*", and of the map itself for none.
func placesOf(key string, fields map[string]any, at Location) (locations []Location) {
	if key == "" {
		return []Location{slices.Clone(at)}
	}
	for name := range fields {
		if key == name || key == "*" {
			locations = append(locations, slices.Concat(at, Location{name}))
		}
	}
	return locations
}

func visitMaps(node any, at Location, visit func(map[string]any, Location)) {
	switch node := node.(type) {
	case map[string]any:
		visit(node, at)
		for key, child := range node {
			visitMaps(child, append(at, key), visit)
		}
	case []any:
		for i, child := range node {
			visitMaps(child, append(at, i), visit)
		}
	}
}
