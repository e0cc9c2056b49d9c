package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	yamlutil "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	shipped "github.com/spokewire/spokewire/deploy"
)

// kustomization is as much of kustomize as the agent's bases may use.
type kustomization struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Resources  []string `json:"resources"`
}

// readBase returns the objects of a base, and of those that it builds on.
func readBase(dir string) (objects []*unstructured.Unstructured, _ error) {
	text, err := shipped.Bases.ReadFile(path.Join(dir, "kustomization.yaml"))
	if err != nil {
		return nil, err
	}
	var base kustomization
	if err := yaml.UnmarshalStrict(text, &base); err != nil { // A patch must not be left out in silence.
		return nil, fmt.Errorf("base %s: %w", dir, err)
	}
	for _, resource := range base.Resources {
		read := readBase
		if path.Ext(resource) == ".yaml" {
			read = readObjects
		}
		more, err := read(path.Join(dir, resource))
		if err != nil {
			return nil, err
		}
		objects = append(objects, more...)
	}
	return objects, nil
}

func readObjects(file string) (objects []*unstructured.Unstructured, _ error) {
	text, err := shipped.Bases.ReadFile(file)
	if err != nil {
		return nil, err
	}
	for decoder := yamlutil.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		if err := decoder.Decode(object); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		objects = append(objects, object)
	}
}
