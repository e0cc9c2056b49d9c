package manifest

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// This file knows the sources of Helm and kustomize, which must be rendered first.

const (
	kustomizeGroup = "kustomize.config.k8s.io"

	renderChart         = "a Helm chart; render it: helm template RELEASE %s --include-crds -n NAMESPACE | hub apply -f - --cluster NAME --name BUNDLE -n NAMESPACE"
	renderKustomization = "a kustomization; render it: kustomize build %s | hub apply -f - --cluster NAME --name BUNDLE"
)

// sourceFiles has the advice for each file that marks a source.
var sourceFiles = map[string]string{
	"Chart.yaml": renderChart, "kustomization.yaml": renderKustomization, "kustomization.yml": renderKustomization, "Kustomization": renderKustomization,
}

type sourceError struct{ path, advice string }

func (e *sourceError) Error() string {
	return e.path + " belongs to " + fmt.Sprintf(e.advice, filepath.Dir(e.path))
}

// refuseSources comes before a folder's other files, which would fail for a lesser reason. It
// goes by content, since a kustomization.yaml may as well hold an object of Flux.
func (o Options) refuseSources(folder string) error {
	o.Warn = func(string) {} // The file is read again in its turn.
	for _, name := range slices.Sorted(maps.Keys(sourceFiles)) {
		_, err := o.readFile(filepath.Join(folder, name))
		if _, isSource := errors.AsType[*sourceError](err); isSource {
			return err
		}
	}
	return nil
}

// refuseSource fails for a document that only Helm or kustomize can read.
func (d document) refuseSource() error {
	if d.GroupVersionKind().Group == kustomizeGroup {
		return &sourceError{d.file, renderKustomization}
	}
	if advice := sourceFiles[filepath.Base(d.file)]; advice != "" && d.GetKind() == "" {
		return &sourceError{d.file, advice}
	}
	return nil
}
