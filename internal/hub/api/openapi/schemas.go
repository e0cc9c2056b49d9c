// Package openapi describes the hub's kinds: to kubectl, which explains them and learns that the
// hub checks their fields, and to the merge of a server-side apply.
//
// The schemas validate nothing. That is left to the store, which words its refusals better.
package openapi

import (
	_ "embed"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"sigs.k8s.io/yaml"
)

//go:embed schemas.yaml
var schemasYAML []byte

// schemas are read at their first use, so that no command pays for them at its start.
var schemas = sync.OnceValues(func() (map[string]*spec.Schema, error) {
	var file struct {
		Kinds map[string]*spec.Schema `json:"kinds"`
	}
	if err := yaml.Unmarshal(schemasYAML, &file); err != nil {
		return nil, fmt.Errorf("schemas.yaml: %w", err)
	}
	return file.Kinds, nil
})

var typeConverter = sync.OnceValues(func() (managedfields.TypeConverter, error) {
	kinds, err := schemas()
	if err != nil {
		return nil, err
	}
	return managedfields.NewTypeConverter(kinds, false)
})

// TypeConverter returns what a field manager needs to know of the kinds.
func TypeConverter() (managedfields.TypeConverter, error) { return typeConverter() }
