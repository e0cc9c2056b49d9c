// Package specdiff says what differs between two versions of a bundle, object by object.
package specdiff

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/printable"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/internal/resourcemeta"
)

// Change is one part of a bundle, as JSON. A side is nil where the part does not exist.
type Change struct {
	// Title is that of an object, "options" or "bundle".
	Title         string
	Before, After []byte
}

// Bundles is Specs with the bundle's own labels and annotations.
func Bundles(before, after *workv1.ManifestWork, redactor *redact.Redactor) ([]Change, error) {
	changes, err := Specs(before.Spec, after.Spec, redactor)
	if old, now := metadataOf(before), metadataOf(after); !bytes.Equal(old, now) {
		changes = append(changes, Change{"bundle", redactor.JSON(old), redactor.JSON(now)})
	}
	return changes, err
}

func metadataOf(work *workv1.ManifestWork) (content []byte) {
	if len(work.Labels)+len(work.Annotations) > 0 {
		content, _ = json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: work.Labels, Annotations: work.Annotations}}) // Texts cannot fail.
	}
	return content
}

// Specs returns the parts that differ: the objects in the order of after, those that it lacks, and the options.
// The order of the manifests counts for nothing.
func Specs(before, after workv1.ManifestWorkSpec, redactor *redact.Redactor) ([]Change, error) {
	old, err := partsOf(before)
	if err != nil {
		return nil, err
	}
	now, err := partsOf(after)
	if err != nil {
		return nil, err
	}
	unmatched := make(map[identity][]byte, len(old))
	for _, p := range old {
		unmatched[p.identity] = p.content
	}
	var changes []Change
	add := func(title string, before, after []byte) {
		if !bytes.Equal(before, after) {
			changes = append(changes, Change{title, redactor.JSON(before), redactor.JSON(after)})
		}
	}
	for _, p := range now {
		add(p.title, unmatched[p.identity], p.content)
		delete(unmatched, p.identity)
	}
	for _, p := range old {
		add(p.title, unmatched[p.identity], nil)
	}

	before.Workload.Manifests, after.Workload.Manifests = nil, nil
	oldOptions, err := json.Marshal(before)
	if err != nil {
		return nil, err
	}
	options, err := json.Marshal(after)
	add("options", withoutWorkload(oldOptions), withoutWorkload(options))
	return changes, err
}

func withoutWorkload(options []byte) []byte {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(options, &fields) // It has just been written.
	if delete(fields, "workload"); len(fields) == 0 {
		return nil
	}
	options, _ = json.Marshal(fields)
	return options
}

// identity names an object. Its API version plays no part.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

type part struct {
	identity
	title   string
	content []byte
}

func partsOf(work workv1.ManifestWorkSpec) ([]part, error) {
	parts := make([]part, len(work.Workload.Manifests))
	for i, m := range work.Workload.Manifests {
		var head struct {
			APIVersion string `json:"apiVersion"`
			Kind       string `json:"kind"`
			Metadata   struct {
				Namespace string `json:"namespace"`
				Name      string `json:"name"`
			} `json:"metadata"`
		}
		if err := json.Unmarshal(m.Raw, &head); err != nil {
			return nil, fmt.Errorf("manifests[%d]: %w", i, err)
		}
		parts[i] = part{
			identity{schema.FromAPIVersionAndKind(head.APIVersion, head.Kind).GroupKind(), head.Metadata.Namespace, head.Metadata.Name},
			resourcemeta.Title(workv1.ManifestResourceMeta{Kind: head.Kind, Namespace: head.Metadata.Namespace, Name: head.Metadata.Name}), m.Raw,
		}
	}
	return parts, nil
}

// Unified returns the change as a unified diff of YAML, with a label for each side.
func (c Change) Unified(beforeLabel, afterLabel string) (string, error) {
	sides := [][]byte{c.Before, c.After}
	for i := range sides {
		if sides[i] == nil {
			continue
		}
		var err error
		if sides[i], err = printable.YAML(sides[i]); err != nil {
			return "", fmt.Errorf("%s: %w", c.Title, err)
		}
	}
	if bytes.Equal(sides[0], sides[1]) { // YAML has rounded a fraction, or spells two numbers alike.
		for i, content := range [][]byte{c.Before, c.After} {
			var indented bytes.Buffer
			_ = json.Indent(&indented, content, "", "  ") // It is valid.
			sides[i] = slices.Concat(indented.Bytes(), []byte("\n"))
		}
	}
	return udiff.Unified(fmt.Sprintf("%s (%s)", c.Title, beforeLabel), fmt.Sprintf("%s (%s)", c.Title, afterLabel), string(sides[0]), string(sides[1])), nil
}
