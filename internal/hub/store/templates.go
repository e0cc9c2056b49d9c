package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/internal/redact"
	"github.com/spokewire/spokewire/pkg/bundle"
)

// template is a stored one, ready to make bundles.
type template struct {
	storedTemplate
	needs *placeholder.Needs
	// erasedBy is the number of an event that has erased a part of it, or 0.
	erasedBy int64
}

// protects reports whether any object outlives a bundle with these options.
func protects(options workv1.ManifestWorkSpec) bool {
	return !bundle.CanSkip(bundle.Spec{Work: options}, bundle.Spec{DeletedAt: time.Unix(1, 0)})
}

func (k *hashKey) jsonBlob(content any) (eventlog.Blob, error) {
	data, err := json.Marshal(content)
	return k.blob(data), err
}

// jsonBlob returns the zero value for no hash.
func jsonBlob[T any](v view, hash string) (T, error) {
	content, _, err := decodeBlob[T](v, hash)
	return content, err
}

func decodeBlob[T any](v view, hash string) (content T, erasedBy int64, _ error) {
	if hash == "" {
		return content, 0, nil
	}
	s, err := v.stored(hash)
	if err == nil {
		err = json.Unmarshal(s.content, &content)
	}
	return content, s.erasedBy, err
}

// shownTemplate returns a template as its author wrote it.
func (v view) shownTemplate(hash string) (*template, v1alpha1.Template, error) {
	stored, defaultsErasedBy, err := decodeBlob[storedTemplate](v, hash)
	var erasedBy int64
	shown := v1alpha1.Template{Metadata: v1alpha1.TemplateMetadata{Labels: stored.Labels}, Defaults: stored.Defaults}
	if err == nil {
		shown.Spec, erasedBy, err = v.join(Revision{Manifests: stored.Manifests, Options: stored.Options})
	}
	return &template{storedTemplate: stored, erasedBy: max(erasedBy, defaultsErasedBy)}, shown, err
}

// templates keeps those that have been read, by hash.
type templates map[string]*template

func (known templates) get(v view, hash string) (*template, error) {
	if t := known[hash]; t != nil {
		return t, nil
	}
	t, shown, err := v.shownTemplate(hash)
	if err != nil {
		return nil, err
	}
	t.needs, _ = placeholder.Scan(shown.Spec) // It was valid when it was stored.
	known[hash] = t
	return t, nil
}

func (v view) site(c *cluster) (placeholder.Site, error) {
	values, err := jsonBlob[v1alpha1.Values](v, c.Values)
	return placeholder.Site{Name: c.Name, Labels: c.Metadata.Labels, Values: values}, err
}

// fitting is a template with what it takes from one cluster.
type fitting struct {
	*template
	origin   Origin
	bindings placeholder.Bindings
	// values is the blob of the bindings, or zero if the template has no use for any.
	values eventlog.Blob
	// misfit says why it makes no bundle there.
	misfit error
}

func (k *hashKey) fit(t *template, o Origin, site placeholder.Site) fitting {
	f := fitting{template: t, origin: o}
	if t.needs.IsMarked() {
		site.Defaults = t.Defaults
		f.bindings, f.misfit = t.needs.Bind(site)
		f.values, _ = k.jsonBlob(f.bindings) // It has only texts.
	}
	if t.erasedBy != 0 {
		f.misfit = errErased("revision", o.Revision, t.erasedBy)
	} else if redact.HasMark(f.values.Data) {
		f.misfit = errors.New("one of the values " + hasMark)
	}
	return f
}

func (known templates) fit(v view, o Origin, site placeholder.Site) (fitting, error) {
	t, err := known.get(v, o.Template)
	if err != nil {
		return fitting{}, fmt.Errorf("revision %d: %w", o.Revision, err)
	}
	return v.key.fit(t, o, site), nil
}

// revision refers to the template's own manifests, so they are stored once however the clusters differ.
func (f fitting) revision(set string) Revision {
	return Revision{
		Labels: labels.Merge(f.Labels, labels.Set{v1alpha1.SetLabel: set}), Manifests: f.Manifests,
		Options: f.bindings.FillOptions(f.Options), Values: f.values.Hash, Origin: f.origin,
	}
}

func fillManifests(manifests []workv1.Manifest, bindings placeholder.Bindings) (err error) {
	for i := 0; err == nil && i < len(manifests); i++ {
		manifests[i].Raw, err = bindings.Fill(manifests[i].Raw)
	}
	return err
}
