package placeholder

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
)

const (
	maxValueBytes = 256 << 10
	// maxSpecBytes is the limit of a bundle, checked here before anything is filled in.
	maxSpecBytes = 8 << 20
)

var (
	keyPattern    = regexp.MustCompile(`^[\w./-]{1,128}$`)
	scalarPattern = regexp.MustCompile(`^(true$|false$|-?\d+$|")`)
)

// ValidateValues never quotes a value.
func ValidateValues(values v1alpha1.Values, path *field.Path) (errs field.ErrorList) {
	size := 0
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if size += len(key) + len(values[key]); !keyPattern.MatchString(key) {
			errs = append(errs, field.Invalid(path, fmt.Sprintf("%.128s", key), "a key has 1 to 128 letters, digits and . _ - /"))
		} else if !scalarPattern.Match(values[key]) {
			errs = append(errs, field.Invalid(path.Key(key), field.OmitValueType{},
				"must be a text, a whole number, true or false; put anything else in quotes, and name a nested value as in db.host"))
		}
	}
	if size > maxValueBytes {
		return field.ErrorList{field.TooLong(path, "", maxValueBytes)}
	}
	return errs
}

// Site is a cluster, as placeholders see it.
type Site struct {
	Name   string
	Labels map[string]string
	// Defaults stand in for Values.
	Values, Defaults v1alpha1.Values
}

func (s Site) lookup(ref string) (text string, found bool) {
	if key, isLabel := strings.CutPrefix(ref, labelsRef); isLabel {
		text, found = s.Labels[key]
		return text, found
	} else if ref == nameRef {
		return s.Name, true
	}
	key := strings.TrimPrefix(ref, valuesRef)
	raw, found := s.Values[key]
	if !found {
		raw, found = s.Defaults[key]
	}
	if json.Unmarshal(raw, &text) != nil {
		text = string(raw)
	}
	return text, found
}

// Bind returns what the template takes from a site. An error says why it makes no valid bundle there, and comes with the bindings that were found.
func (n *Needs) Bind(site Site) (Bindings, error) {
	b, size := Bindings{}, n.bytes
	var faults []string
	for p, times := range n.uses {
		text, found := site.lookup(p.ref)
		if !found {
			faults = append(faults, p.ref+" is missing")
			continue
		}
		b[p.ref] = text
		value, err := p.convert(text)
		if err != nil {
			faults = append(faults, err.Error())
		}
		encoded, _ := json.Marshal(value) // It is a text, a number or a boolean.
		size += times * len(encoded)
	}
	const named = 5
	slices.Sort(faults)
	switch faults = slices.Compact(faults); {
	case len(faults) > named:
		return b, fmt.Errorf("%s; and %d more", strings.Join(faults[:named], "; "), len(faults)-named)
	case len(faults) > 0:
		return b, errors.New(strings.Join(faults, "; "))
	case len(n.uses) > 0 && size > maxSpecBytes:
		return b, fmt.Errorf("with its values the bundle would pass the size limit of %d MiB", maxSpecBytes>>20)
	}
	return b, n.checkIdentities(b)
}

// checkIdentities does all of a bundle's validation that a value can fail, at a fraction of its cost.
func (n *Needs) checkIdentities(b Bindings) error {
	if len(n.identities) == 0 {
		return nil
	}
	spec := bundle.Spec{Header: bundle.Header{Name: "set"}}
	spec.Work.Workload.Manifests = make([]workv1.Manifest, len(n.identities))
	var err error
	for i := 0; err == nil && i < len(n.identities); i++ {
		spec.Work.Workload.Manifests[i].Raw, err = b.Fill(n.identities[i])
	}
	if errs := bundle.Validate(spec); len(errs) > 0 {
		return cmp.Or(err, fmt.Errorf("with its values, %.300s", errs[0].Error()))
	}
	return err
}
