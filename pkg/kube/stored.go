package kube

import (
	"bytes"
	"weak"

	"github.com/klauspost/compress/s2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spokewire/spokewire/internal/quickjson"
	"github.com/spokewire/spokewire/internal/resourcemeta"
)

// stored is one version of an object, kept as JSON, which takes a fraction of the memory of its maps.
// Those stay only while someone uses them. Nil is no object. The watcher's lock guards one that it holds.
type stored struct {
	version string
	text    []byte
	// packedBy is nil unless the text is compressed.
	packedBy *s2.Dict
	decoded  weak.Pointer[unstructured.Unstructured]
}

func store(object *unstructured.Unstructured) *stored {
	if object == nil {
		return nil
	}
	text, _ := quickjson.MarshalObject(object.Object) // It has come as JSON.
	return &stored{version: object.GetResourceVersion(), text: text, decoded: weak.Make(object)}
}

// update is [store], but keeps the text if a watch has brought this very version.
func (s *stored) update(object *unstructured.Unstructured) *stored {
	if s == nil || object == nil || s.version == "" || s.version != object.GetResourceVersion() {
		return store(object)
	}
	s.decoded = weak.Make(object)
	return s
}

// storeWithoutManagedFields about halves a Pod.
func storeWithoutManagedFields(object *unstructured.Unstructured) *stored {
	return store(&unstructured.Unstructured{Object: resourcemeta.WithoutManagedFields(object.Object)})
}

// object cannot fail, since the text was read as an object before it was stored.
func (s *stored) object() *unstructured.Unstructured {
	if s == nil {
		return nil
	}
	object := s.decoded.Value()
	if object == nil {
		text := s.text
		if s.packedBy != nil {
			text, _ = s.packedBy.Decode(nil, text)
		}
		object = &unstructured.Unstructured{}
		object.Object, _ = quickjson.UnmarshalObject(text)
		s.decoded = weak.Make(object)
	}
	return object
}

func (s *stored) isSame(other *stored) bool {
	return (s == nil) == (other == nil) && (s == nil || s.version == other.version)
}

// packer compresses the objects of one resource against the first, with which they share most of their keys and defaults.
type packer struct{ dictionary *s2.Dict }

// dictionaryBytes covers all but large values.
const dictionaryBytes = 16 << 10

func (p *packer) pack(s *stored) *stored {
	if s == nil || s.packedBy != nil || len(s.text) < s2.MinDictSize {
		return s
	}
	if p.dictionary == nil {
		p.dictionary = s2.MakeDict(bytes.Clone(s.text[:min(len(s.text), dictionaryBytes)]), nil)
	}
	s.text, s.packedBy = bytes.Clone(p.dictionary.Encode(nil, s.text)), p.dictionary // The copy has no spare room.
	return s
}
