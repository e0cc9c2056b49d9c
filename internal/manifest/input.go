package manifest

import (
	"fmt"
	"slices"
)

// Input is what files hold, in the order in which it is to be stored.
type Input struct {
	Clusters []Cluster
	Sets     []Set
	Bundles  []Bundle
}

func (o Options) input(documents []document) (in Input, err error) {
	var clusters, sets, works, plain []document
	forOneBundle := o.Cluster != "" && o.Name != "" // Its cluster may serve the hub's kinds too.
	for _, d := range documents {
		switch {
		case d.isWork():
			works = append(works, d)
		case forOneBundle || !d.isOwn():
			plain = append(plain, d)
		case d.isSet():
			sets = append(sets, d)
		default:
			clusters = append(clusters, d)
		}
	}
	if err := o.refuseMixture(sets, works, plain); err != nil {
		return in, err
	}
	if len(plain) > 0 {
		in.Bundles = make([]Bundle, 1)
		in.Bundles[0], err = o.wrap(plain)
	} else if err = o.Plain.refuseForWorks(); err != nil {
		err = fmt.Errorf("%s: %w", documents[0].place, err)
	} else {
		in.Bundles, err = decodeEach(works, o.decodeWork, func(b Bundle) string { return "bundle " + b.Namespace + "/" + b.Name })
	}
	if err == nil {
		in.Sets, err = decodeEach(sets, o.decodeSet, func(s Set) string { return "set " + s.Name })
	}
	if err == nil {
		in.Clusters, err = decodeEach(clusters, decodeCluster, func(c Cluster) string { return "cluster " + c.Name })
	}
	switch {
	case err != nil:
		return Input{}, err
	case o.Selector == nil:
	case len(in.Bundles) == 0:
		return Input{}, fmt.Errorf("%s: the input has no manifests to make a set of; leave out --selector", documents[0].place)
	default:
		in.Sets, in.Bundles = []Set{o.setOf(in.Bundles[0])}, nil
	}
	return in, nil
}

// refuseMixture fails for documents that do not go with each other, or with the flags.
func (o Options) refuseMixture(sets, works, plain []document) error {
	others := slices.Concat(works, sets)
	switch {
	case len(plain) > 0 && len(others) > 0:
		return fmt.Errorf("%s: a %s among %ss; move it into one, or apply it apart with --cluster and --name", plain[0].place, plain[0].GetKind(), others[0].GetKind())
	case len(plain) > 0 && o.Selector != nil && o.Name == "":
		return fmt.Errorf("%s: a set of plain manifests needs a name; give --name", plain[0].place)
	case len(plain) > 0 && o.Selector == nil && (o.Cluster == "" || o.Name == ""):
		return fmt.Errorf("%s: a %s is not a ManifestWork; give --cluster and --name to make a bundle of plain manifests, or --selector and --name for a set", plain[0].place, plain[0].GetKind())
	case len(sets) > 0 && (o.Selector != nil || o.Cluster != ""):
		return fmt.Errorf("%s: a BundleSet has its clusters in spec.clusterSelector; leave out --cluster, --selector and --all-clusters", sets[0].place)
	case len(works) > 1 && o.Selector != nil:
		return fmt.Errorf("%s: a set has one template, and the input has another ManifestWork in %s; apply them apart", works[1].place, works[0].place)
	}
	return nil
}

func decodeEach[T any](documents []document, decode func(document) (T, error), title func(T) string) (objects []T, _ error) {
	seen := map[string]place{}
	for _, d := range documents {
		object, err := decode(d)
		if err != nil {
			return nil, err
		}
		if first, repeated := seen[title(object)]; repeated {
			return nil, fmt.Errorf("%s: %s is also in %s; remove or rename one", d.place, title(object), first)
		}
		seen[title(object)], objects = d.place, append(objects, object)
	}
	return objects, nil
}
