package store

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/placeholder"
	"github.com/spokewire/spokewire/internal/redact"
)

// search follows the log, and finds where it has had the values of one Secret.
type search struct {
	secret redact.Name
	// cluster, if set, limits what is to be erased, but not what is searched: blobs are shared.
	cluster string
	// after is the last event that was read.
	after int64

	// trails has one for each stream.
	trails    map[string]*trail
	contents  map[blobRef]content
	templates map[string][]string
}

// trail is what the past of one object has to do with the Secret.
type trail struct {
	// versions has a bundle's that held it.
	versions map[int64][]holding
	// blobs has a set's templates by revision, or a cluster's values by event.
	blobs       map[int64]string
	lastApplied sets.Set[string]
	statuses    []string
	// keys are those of a cluster's values that went into it.
	keys sets.Set[string]
	// aliases are the names, with placeholders, that it has in a set's templates.
	aliases sets.Set[redact.Name]
	// reached means that a set has put it on the search's cluster.
	reached bool
}

// holding is a blob, with the parts of it that are the Secret's.
type holding struct {
	blobRef
	cut
}

func newSearch(secret redact.Name, cluster string) *search {
	return &search{secret: secret, cluster: cluster, trails: map[string]*trail{}, contents: map[blobRef]content{}, templates: map[string][]string{}}
}

func (s *search) trail(stream string) *trail {
	if s.trails[stream] == nil {
		s.trails[stream] = &trail{
			versions: map[int64][]holding{}, blobs: map[int64]string{},
			lastApplied: sets.New[string](), keys: sets.New[string](), aliases: sets.New[redact.Name](),
		}
	}
	return s.trails[stream]
}

func (s *search) covers(stream string) bool {
	return s.cluster == "" || scopeOf(stream).Cluster == s.cluster || s.trail(stream).reached
}

func (s *search) catchUp(v view) error {
	for {
		events, err := v.reader.Events(s.after, eventsPerRead)
		if err != nil || len(events) == 0 {
			return err
		}
		for _, e := range events {
			if err := s.take(v, e); err != nil {
				return err
			}
			s.after = e.Seq
		}
	}
}

func (s *search) take(v view, e eventlog.Event) (err error) {
	var m metadata
	switch {
	case slices.Contains(editTypes, e.Type):
		var edit bundleEdit
		if err = decode(e, &edit); err == nil && !edit.Revision.Delete {
			err = s.takeRevision(v, e.Stream, edit.Revision)
		}
		m = edit.Metadata
	case slices.Contains(setEditTypes, e.Type):
		var edit SetEdit
		err = decode(e, &edit)
		m, s.trail(e.Stream).blobs[int64(edit.Course.Target.Revision)] = edit.Metadata, edit.Course.Target.Template
	case e.Type == ClusterCreated, e.Type == ClusterUpdated:
		var edit clusterEdit
		err = decode(e, &edit)
		if m = edit.Metadata; edit.Values != "" {
			s.trail(e.Stream).blobs[e.Seq] = edit.Values
		}
	default:
		return s.takeStatus(v, e)
	}
	if m.LastApplied != "" {
		s.trail(e.Stream).lastApplied.Insert(m.LastApplied)
	}
	return err
}

func (s *search) takeRevision(v view, stream string, r Revision) error {
	held, err := s.inRevision(v, r)
	if err != nil || len(held) == 0 {
		return err
	}
	s.trail(stream).versions[int64(r.Version)] = held
	scope := scopeOf(stream)
	for _, h := range held {
		s.trail(clusterStream + scope.Cluster).keys.Insert(h.keys...)
		if r.Origin != (Origin{}) {
			set := s.trail(setStream + scope.Bundle)
			set.aliases.Insert(h.names...)
			set.reached = set.reached || scope.Cluster == s.cluster
		}
	}
	return nil
}

func (s *search) takeStatus(v view, e eventlog.Event) error {
	hash, err := wholeOf(e)
	if err != nil || hash == "" {
		return err
	}
	quotes, err := s.quotesIn(v, hash)
	if len(quotes) > 0 {
		s.trail(e.Stream).statuses = append(s.trail(e.Stream).statuses, hash)
	}
	return err
}

func (s *search) quotesIn(v view, status string) (quotes []string, _ error) {
	document, err := v.blob(status)
	if err == nil {
		_, quotes, err = eraseStatus(blobRef{status, statusBlob}, document, s.secret)
	}
	return quotes, err
}

func (s *search) content(v view, ref blobRef) (content, error) {
	if c, known := s.contents[ref]; known {
		return c, nil
	}
	document, err := v.blob(ref.hash)
	if err != nil {
		return content{}, err
	}
	c, err := contentOf(ref, document, s.secret)
	s.contents[ref] = c
	return c, err
}

// inManifests also returns the keys of the values that the Secret takes. Is says which names are the Secret's.
func (s *search) inManifests(v view, kind blobKind, hashes []string, is func(redact.Name) bool) (held []holding, keys []string, _ error) {
	for _, hash := range hashes {
		h := holding{blobRef: blobRef{hash, kind}}
		c, err := s.content(v, h.blobRef)
		if err != nil {
			return nil, nil, err
		}
		for name, found := range c.secrets {
			if name == s.secret || is(name) {
				h.names, keys = append(h.names, name), append(keys, found.Keys...)
			}
		}
		if len(h.names) > 0 {
			held = append(held, h)
		}
	}
	return held, keys, nil
}

func (s *search) inRevision(v view, r Revision) ([]holding, error) {
	var fault error
	held, keys, err := s.inManifests(v, manifestBlob, r.Manifests, func(name redact.Name) bool {
		bindings, err := jsonBlob[placeholder.Bindings](v, r.Values)
		if err != nil {
			fault = err
			return false
		}
		filled, err := fillName(name, bindings) // It fails if the name is a number, which is no Secret's.
		return err == nil && filled == s.secret
	})
	if len(keys) > 0 && r.Values != "" {
		held = append(held, holding{blobRef{r.Values, bindingsBlob}, cut{keys: keys}})
	}
	return held, cmp.Or(err, fault)
}

func (s *search) manifestsOf(v view, template string) ([]string, error) {
	if manifests, known := s.templates[template]; known {
		return manifests, nil
	}
	stored, err := jsonBlob[storedTemplate](v, template)
	s.templates[template] = stored.Manifests
	return stored.Manifests, err
}

// inBlob takes one of a trail's blobs.
func (s *search) inBlob(v view, stream, hash string) ([]holding, error) {
	t := s.trail(stream)
	if scopeOf(stream).Set == "" {
		if hash == "" || len(t.keys) == 0 {
			return nil, nil
		}
		return []holding{{blobRef{hash, valuesBlob}, cut{keys: sets.List(t.keys)}}}, nil
	}
	manifests, err := s.manifestsOf(v, hash)
	if err != nil {
		return nil, err
	}
	held, keys, err := s.inManifests(v, manifestBlob, manifests, t.aliases.Has)
	if len(keys) > 0 {
		held = append(held, holding{blobRef{hash, templateBlob}, cut{keys: keys}})
	}
	return held, err
}

func (s *search) inLastApplied(v view, stream, hash string) ([]holding, error) {
	t := s.trail(stream)
	held, keys, err := s.inManifests(v, lastAppliedBlob, []string{hash}, t.aliases.Has)
	if len(held) == 0 && len(t.keys) > 0 {
		held = []holding{{blobRef: blobRef{hash, lastAppliedBlob}}}
	}
	if len(held) > 0 {
		held[0].keys = slices.Concat(keys, sets.List(t.keys))
	}
	return held, err
}

// pastUse is a holding in the past of an object.
type pastUse struct {
	holding
	stream string
	// version is 0 for kubectl's annotation and for a status.
	version int64
}

// uses returns all but those of statuses.
func (s *search) uses(v view) (uses []pastUse, _ error) {
	for stream, t := range s.trails {
		add := func(version int64, held []holding) {
			for _, h := range held {
				uses = append(uses, pastUse{h, stream, version})
			}
		}
		for version, held := range t.versions {
			add(version, held)
		}
		for version, hash := range t.blobs {
			held, err := s.inBlob(v, stream, hash)
			if err != nil {
				return nil, err
			}
			add(version, held)
		}
		for hash := range t.lastApplied {
			held, err := s.inLastApplied(v, stream, hash)
			if err != nil {
				return nil, err
			}
			add(0, held)
		}
	}
	return uses, nil
}

// values visits those of the Secret in a holding, with the part of the blob that has each.
func (s *search) values(v view, h holding, visit func(value string, part cut)) error {
	c, err := s.content(v, h.blobRef)
	if err != nil {
		return err
	}
	for i, name := range h.names {
		for _, value := range c.secrets[name].Values {
			visit(value, cut{names: h.names[i : i+1]})
		}
	}
	for i, key := range h.keys {
		if value := c.settings[key]; value != "" {
			visit(value, cut{keys: h.keys[i : i+1]})
		}
	}
	return nil
}
