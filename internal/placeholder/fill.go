package placeholder

import (
	"bytes"
	"encoding/json"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Fill returns a manifest with its placeholders filled in. It must be JSON as Go writes it, which never escapes the marker.
func (b Bindings) Fill(manifest []byte) ([]byte, error) {
	if !bytes.Contains(manifest, []byte(marker)) {
		return manifest, nil
	}
	tree, err := parse(manifest)
	if err != nil {
		return nil, err
	}
	return json.Marshal(b.fillTree(tree))
}

func (b Bindings) fillTree(node any) any {
	switch node := node.(type) {
	case string:
		return b.fill(node)
	case []any:
		for i, item := range node {
			node[i] = b.fillTree(item)
		}
	case map[string]any:
		for key, item := range node {
			node[key] = b.fillTree(item)
		}
	}
	return node
}

// parse keeps every digit of a number.
func parse(data []byte) (tree any, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&tree)
	return tree, err
}

// FillOptions returns a copy of a spec's other fields, in which the names of objects are filled in.
func (b Bindings) FillOptions(spec workv1.ManifestWorkSpec) workv1.ManifestWorkSpec {
	spec.Workload.Manifests = nil
	filled := spec.DeepCopy()
	for _, name := range objectNames(filled) {
		if text, isText := b.fill(*name).(string); isText {
			*name = text
		}
	}
	return *filled
}

// objectNames are the only options that take placeholders. In a CEL rule or a path, a value would become code.
func objectNames(spec *workv1.ManifestWorkSpec) (names []*string) {
	for i := range spec.ManifestConfigs {
		id := &spec.ManifestConfigs[i].ResourceIdentifier
		names = append(names, &id.Namespace, &id.Name)
	}
	if option := spec.DeleteOption; option != nil && option.SelectivelyOrphan != nil {
		for i := range option.SelectivelyOrphan.OrphaningRules {
			rule := &option.SelectivelyOrphan.OrphaningRules[i]
			names = append(names, &rule.Namespace, &rule.Name)
		}
	}
	return names
}
