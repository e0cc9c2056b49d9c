package manifest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Source is where an object of the hub is written.
type Source struct {
	object place
	// One that is made of plain manifests has their places instead, and a title.
	manifests []place
	title     string
	// isTemplate means that the object is a set, of which only the template is written.
	isTemplate bool
}

// Origin says where the object is from.
func (s Source) Origin() string {
	if s.object.node == nil {
		return s.title
	}
	return s.object.String()
}

var (
	manifestField = regexp.MustCompile(`^spec\.workload\.manifests\[(\d+)\]\.?(.*)`)
	manifestIndex = regexp.MustCompile(`manifests\[(\d+)\]`)
	// flagsFor has the fields of a bundle of plain manifests that come from a flag.
	flagsFor = map[string]string{"metadata.namespace": "--cluster", "metadata.name": "--name"}
)

// Locate puts the file and the line before what the hub says of one of the object's fields.
func (s Source) Locate(field, message string) string {
	if s.isTemplate {
		field = strings.TrimPrefix(field, "spec.template.")
	}
	if s.object.node != nil {
		return fmt.Sprintf("%s: %s: %s", s.object.of(field), field, message)
	} else if flag := flagsFor[field]; flag != "" {
		return flag + ": " + message
	}
	// Their author has never seen the ManifestWork, and so knows no manifest by its index.
	message = manifestIndex.ReplaceAllStringFunc(message, func(mention string) string {
		if at, known := s.manifestAt(manifestIndex.FindStringSubmatch(mention)); known {
			return at.String()
		}
		return mention
	})
	match := manifestField.FindStringSubmatch(field)
	at, known := s.manifestAt(match)
	if !known {
		return field + ": " + message
	} else if match[2] == "" {
		return fmt.Sprintf("%s: %s", at, message)
	}
	return fmt.Sprintf("%s: %s: %s", at.of(match[2]), match[2], message)
}

// manifestAt takes a match whose first group is an index.
func (s Source) manifestAt(match []string) (_ place, known bool) {
	if match == nil {
		return place{}, false
	}
	i, err := strconv.Atoi(match[1])
	if err != nil || i >= len(s.manifests) {
		return place{}, false
	}
	return s.manifests[i], true
}
