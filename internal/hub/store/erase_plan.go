package store

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/eventlog"
	"github.com/spokewire/spokewire/internal/redact"
)

// erasurePlan decides what goes. A value is old if an object has had it and its current version has not.
// A blob goes if it has such a value of its object's, and nothing needs it.
type erasurePlan struct {
	cuts map[blobRef]cut
	uses []pastUse
	old  sets.Set[string]
	kept []v1alpha1.KeptValue
	// isKnown means that the log has had the Secret.
	isKnown bool
}

func (s *search) plan(v view) (p erasurePlan, err error) {
	p = erasurePlan{cuts: map[blobRef]cut{}, old: sets.New[string](), kept: []v1alpha1.KeptValue{}}
	if p.uses, err = s.uses(v); err != nil {
		return p, err
	}
	now, err := s.present(v)
	if err != nil {
		return p, err
	}
	for _, use := range p.uses {
		if !s.covers(use.stream) {
			continue
		}
		p.isKnown = true
		if err := s.values(v, use.holding, func(value string, part cut) {
			if !now.values[use.stream].Has(value) {
				p.old.Insert(value)
				p.cuts[use.blobRef] = p.cuts[use.blobRef].with(part)
			}
		}); err != nil {
			return p, err
		}
	}
	if err := p.spare(v, s, now.needs); err != nil {
		return p, err
	}
	return p, p.addStatuses(v, s, now.statuses)
}

func (c cut) with(other cut) cut { return cut{union(c.names, other.names), union(c.keys, other.keys)} }

func union[T comparable](a, b []T) []T { return sets.New(a...).Insert(b...).UnsortedList() }

// spare takes back the cuts of blobs that are needed, and names whatever still has an old value.
func (p *erasurePlan) spare(v view, s *search, needs []need) error {
	tainted, needed := sets.New[string](), sets.New[string]()
	for _, use := range p.uses {
		if err := s.values(v, use.holding, func(value string, _ cut) {
			if p.old.Has(value) {
				tainted.Insert(use.hash)
			}
		}); err != nil {
			return err
		}
	}
	for _, n := range needs {
		if tainted.HasAny(n.blobs...) {
			needed.Insert(n.blobs...)
			p.kept = append(p.kept, v1alpha1.KeptValue{Object: titleOf(n.stream), Reason: n.reason})
		}
	}
	maps.DeleteFunc(p.cuts, func(ref blobRef, _ cut) bool { return needed.Has(ref.hash) })
	slices.SortFunc(p.kept, func(a, b v1alpha1.KeptValue) int {
		return cmp.Or(cmp.Compare(a.Object, b.Object), cmp.Compare(a.Reason, b.Reason))
	})
	return nil
}

// addStatuses cannot tell from a quote which value it is of, so it spares only a current status, and only if that has no old value.
func (p *erasurePlan) addStatuses(v view, s *search, current sets.Set[string]) error {
	spellings := spellingsOf(p.old)
	for stream, t := range s.trails {
		for i := 0; i < len(t.statuses) && s.covers(stream); i++ {
			h := holding{blobRef{t.statuses[i], statusBlob}, cut{names: []redact.Name{s.secret}}}
			if p.isKnown = true; current.Has(h.hash) {
				quotes, err := s.quotesIn(v, h.hash)
				if err != nil {
					return err
				}
				all := strings.Join(quotes, "\n")
				if !slices.ContainsFunc(spellings, func(old string) bool { return strings.Contains(all, old) }) {
					continue
				}
			}
			p.cuts[h.blobRef], p.uses = h.cut, append(p.uses, pastUse{holding: h, stream: stream})
		}
	}
	return nil
}

func spellingsOf(values sets.Set[string]) (spellings []string) {
	for value := range values {
		quoted, _ := json.Marshal(value) // A text cannot fail.
		spellings = append(spellings, value, string(quoted[1:len(quoted)-1]), base64.StdEncoding.EncodeToString([]byte(value)))
	}
	return spellings
}

// remnants returns what is left of each blob. It drops the cuts of those that retention or another erasure has taken since the search.
func (p *erasurePlan) remnants(v view) (map[string][]byte, error) {
	left := map[string][]byte{}
	for ref, c := range p.cuts {
		document, err := v.blob(ref.hash)
		if errors.Is(err, eventlog.ErrNotFound) && ref.kind == statusBlob {
			delete(p.cuts, ref)
			continue
		} else if err != nil {
			return nil, err
		}
		if left[ref.hash], err = c.apply(ref, document); err != nil {
			return nil, err
		} else if slices.Equal(left[ref.hash], document) {
			delete(p.cuts, ref)
			delete(left, ref.hash)
		}
	}
	return left, nil
}

// affected returns the streams that lose something, in order, and what each loses.
func (p *erasurePlan) affected() (streams []string, objects []v1alpha1.ErasedObject) {
	lost := map[string][]pastUse{}
	for _, use := range p.uses {
		if _, isCut := p.cuts[use.blobRef]; isCut {
			lost[use.stream] = append(lost[use.stream], use)
		}
	}
	streams, objects = slices.Sorted(maps.Keys(lost)), []v1alpha1.ErasedObject{}
	for _, stream := range streams {
		o, values := v1alpha1.ErasedObject{Object: titleOf(stream)}, sets.New[string]()
		for _, use := range lost[stream] {
			switch use.kind {
			case lastAppliedBlob:
				o.LastApplied++
			case statusBlob:
				o.Statuses++
			case valuesBlob:
				o.Values = values.Insert(use.hash).Len()
			default:
				o.Versions = append(o.Versions, use.version)
			}
		}
		slices.Sort(o.Versions)
		o.Versions = slices.Compact(o.Versions)
		objects = append(objects, o)
	}
	return streams, objects
}

func titleOf(stream string) string {
	switch scope := scopeOf(stream); {
	case scope.Set != "":
		return "set " + scope.Set
	case scope.Bundle != "":
		return "bundle " + bundleKey(scope.Cluster, scope.Bundle)
	default:
		return "cluster " + scope.Cluster
	}
}
