package placeholder

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"
)

const syntaxAdvice = "has a malformed placeholder; write ${spokewire:name}, ${spokewire:labels.KEY} or ${spokewire:values.KEY}, " +
	"with |int, |bool, |base64 or |json before the brace if need be, or $${spokewire: for that text itself"

// Needs is what a template asks of a cluster.
type Needs struct {
	uses map[placeholder]int
	// marked means that there is a placeholder or an escape.
	marked bool
	bytes  int
	// identities has what names each object, if a placeholder is part of any such name.
	identities [][]byte
}

// IsMarked reports whether filling in changes anything.
func (n *Needs) IsMarked() bool { return n.marked }

type identity struct {
	APIVersion any `json:"apiVersion"`
	Kind       any `json:"kind"`
	Metadata   struct {
		Namespace any `json:"namespace,omitempty"`
		Name      any `json:"name"`
	} `json:"metadata"`
}

// Scan finds the placeholders of a spec whose manifests are fit for [Bindings.Fill]. Paths are those of a ManifestWork.
func Scan(spec workv1.ManifestWorkSpec) (*Needs, field.ErrorList) {
	s := scanner{Needs: &Needs{uses: map[placeholder]int{}}}
	path := field.NewPath("spec")
	encoded, _ := json.Marshal(spec) // Validation refuses what cannot be encoded.
	if s.bytes, s.marked = len(encoded), bytes.Contains(encoded, []byte(marker)); !s.marked {
		return s.Needs, nil
	}
	for i, m := range spec.Workload.Manifests {
		s.manifest(m.Raw, path.Child("workload", "manifests").Index(i))
	}
	if !slices.ContainsFunc(s.identities, func(id []byte) bool { return bytes.Contains(id, []byte(marker)) }) {
		s.identities = nil
	}

	spec.Workload.Manifests = nil
	options := spec.DeepCopy()
	for _, name := range objectNames(options) {
		s.text(*name, path, false)
		*name = ""
	}
	if rest, _ := json.Marshal(options); bytes.Contains(rest, []byte(marker)) {
		s.refuse(path, "outside manifests, placeholders work only in the name and namespace of a resourceIdentifier or an orphaning rule")
	}
	return s.Needs, s.errs
}

type scanner struct {
	*Needs
	errs field.ErrorList
}

func (s *scanner) refuse(path *field.Path, detail string) {
	s.errs = append(s.errs, field.Invalid(path, field.OmitValueType{}, detail))
}

func (s *scanner) manifest(data []byte, path *field.Path) {
	var id identity
	_ = json.Unmarshal(data, &id) // Validation refuses a manifest without one.
	encoded, _ := json.Marshal(id)
	s.identities = append(s.identities, encoded)
	if IsIn(fmt.Sprint(id.APIVersion, id.Kind)) {
		s.refuse(path, "apiVersion and kind take no placeholder")
	} else if bytes.Contains(data, []byte(marker)) {
		tree, _ := parse(data)
		s.walk(tree, path)
	}
}

func (s *scanner) walk(node any, path *field.Path) {
	switch node := node.(type) {
	case string:
		s.text(node, path, true)
	case []any:
		for i, item := range node {
			s.walk(item, path.Index(i))
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			if IsIn(key) {
				s.refuse(path, "a key takes no placeholder, since a cluster's values must not change a manifest's structure")
			}
			s.walk(node[key], path.Child(key))
		}
	}
}

func (s *scanner) text(text string, path *field.Path, mayBeTyped bool) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		switch p := (placeholder{match[2], match[3]}); {
		case match[1] != "":
		case p.ref == "":
			s.refuse(path, syntaxAdvice)
			return
		case p.isTyped() && (match[0] != text || !mayBeTyped):
			s.refuse(path, fmt.Sprintf("%s must be a whole value in a manifest; within a text, leave out |%s", p, p.filter))
			return
		default:
			s.uses[p]++
		}
	}
}

// Sample returns the spec with made-up values, a different one for each reference, so that the rest of it can be validated.
func (n *Needs) Sample(spec workv1.ManifestWorkSpec) (workv1.ManifestWorkSpec, error) {
	b := Bindings{}
	for p := range n.uses {
		if p.filter == "bool" {
			b[p.ref] = "true"
		} else if b[p.ref] == "" {
			b[p.ref] = fmt.Sprint(crc32.ChecksumIEEE([]byte(p.ref)) % 1_000_000)
		}
	}
	sample := b.FillOptions(spec)
	for _, m := range spec.Workload.Manifests {
		var err error
		if m.Raw, err = b.Fill(m.Raw); err != nil {
			return sample, err
		}
		sample.Workload.Manifests = append(sample.Workload.Manifests, m)
	}
	return sample, nil
}
