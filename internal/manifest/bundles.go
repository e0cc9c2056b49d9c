package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	workv1 "open-cluster-management.io/api/work/v1"
)

// Bundle is a ManifestWork that is ready for the hub.
type Bundle struct {
	*workv1.ManifestWork
	// work is where the ManifestWork is written. A bundle of plain manifests has their places instead.
	work      place
	manifests []place
}

// Origin says where the bundle is from.
func (b Bundle) Origin() string {
	if b.work.node == nil {
		return "bundle " + b.Name
	}
	return b.work.String()
}

var (
	manifestField = regexp.MustCompile(`^spec\.workload\.manifests\[(\d+)\]\.?(.*)`)
	manifestIndex = regexp.MustCompile(`manifests\[(\d+)\]`)
	// flagsFor has the fields of a bundle of plain manifests that come from a flag.
	flagsFor = map[string]string{"metadata.namespace": "--cluster", "metadata.name": "--name"}
)

// Locate puts the file and the line before what the hub says of one of the bundle's fields.
func (b Bundle) Locate(field, message string) string {
	if b.work.node != nil {
		return fmt.Sprintf("%s: %s: %s", b.work.of(field), field, message)
	} else if flag := flagsFor[field]; flag != "" {
		return flag + ": " + message
	}
	// Their author has never seen the ManifestWork, and so knows no manifest by its index.
	message = manifestIndex.ReplaceAllStringFunc(message, func(mention string) string {
		if at, known := b.manifestAt(manifestIndex.FindStringSubmatch(mention)); known {
			return at.String()
		}
		return mention
	})
	match := manifestField.FindStringSubmatch(field)
	at, known := b.manifestAt(match)
	if !known {
		return field + ": " + message
	} else if match[2] == "" {
		return fmt.Sprintf("%s: %s", at, message)
	}
	return fmt.Sprintf("%s: %s: %s", at.of(match[2]), match[2], message)
}

// manifestAt takes a match whose first group is an index.
func (b Bundle) manifestAt(match []string) (_ place, known bool) {
	if match == nil {
		return place{}, false
	}
	i, err := strconv.Atoi(match[1])
	if err != nil || i >= len(b.manifests) {
		return place{}, false
	}
	return b.manifests[i], true
}

func (o Options) bundles(documents []document) ([]Bundle, error) {
	if plain := slices.IndexFunc(documents, func(d document) bool { return !d.isWork() }); plain >= 0 {
		switch d := documents[plain]; {
		case slices.ContainsFunc(documents, document.isWork):
			return nil, fmt.Errorf("%s: a %s among ManifestWorks; move it into one, or apply it apart with --cluster and --name", d.place, d.GetKind())
		case o.Cluster == "" || o.Name == "":
			return nil, fmt.Errorf("%s: a %s is not a ManifestWork; give --cluster and --name to make a bundle of plain manifests", d.place, d.GetKind())
		}
		b, err := o.wrap(documents)
		return []Bundle{b}, err
	}
	if err := o.Plain.refuseForWorks(); err != nil {
		return nil, fmt.Errorf("%s: %w", documents[0].place, err)
	}

	var bundles []Bundle
	seen := map[string]place{}
	for _, d := range documents {
		work, err := o.decodeWork(d)
		if err != nil {
			return nil, err
		}
		id := work.Namespace + "/" + work.Name
		if first, repeated := seen[id]; repeated {
			return nil, fmt.Errorf("%s: bundle %s is also in %s; remove or rename one", d.place, id, first)
		}
		seen[id] = d.place
		bundles = append(bundles, Bundle{ManifestWork: work, work: d.place})
	}
	return bundles, nil
}
