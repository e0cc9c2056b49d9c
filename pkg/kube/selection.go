package kube

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// The watcher's lock guards all in this file.

type trackedSelection[Owner comparable] struct {
	interest[Owner]
	selector labels.Selector
	// required is a label that each member has, or anyObject.
	required clue
	index    selectionIndex[Owner]
	members  map[string]*stored
	// version is that of the last list, which has every event up to it.
	version string
	// during has the events since a list of this selection alone began, which it may lack.
	during  []objectEvent
	listing int
}

func newSelection[Owner comparable](text string, i interest[Owner], index selectionIndex[Owner]) *trackedSelection[Owner] {
	selector, err := labels.Parse(text)
	if err != nil {
		selector = labels.Nothing() // List returns the error.
	}
	t := &trackedSelection[Owner]{interest: i, selector: selector, index: index, members: map[string]*stored{}}
	// Of several, the one with the fewest selections so far tells them apart best.
	for _, label := range requiredLabels(selector) {
		if t.required == anyObject || len(index[label]) < len(index[t.required]) {
			t.required = label
		}
	}
	index.add(t.required, t)
	return t
}

func requiredLabels(selector labels.Selector) (required []clue) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if value, isExact := selector.RequiresExactMatch(r.Key()); isExact {
			required = append(required, labelClue(r.Key(), value))
		}
	}
	return required
}

func (t *trackedSelection[Owner]) end() {
	t.setMembers(map[string]*stored{})
	t.index.remove(t.required, t)
	t.index = selectionIndex[Owner]{} // A list may still be on its way.
}

func (t *trackedSelection[Owner]) setMembers(members map[string]*stored) {
	for name := range t.members {
		t.index.remove(nameClue(name), t)
	}
	for name, member := range members {
		t.packer.pack(member)
		t.index.add(nameClue(name), t)
	}
	t.members = members
}

// beginList has the selection see every event until the list has ended, as it does not know its members yet.
func (t *trackedSelection[Owner]) beginList() (end func()) {
	index := t.index
	index.add(anyObject, t)
	t.listing++
	return func() {
		index.remove(anyObject, t)
		if t.listing--; t.listing == 0 {
			t.during = nil
		}
	}
}

func (t *trackedSelection[Owner]) see(e objectEvent, now moment) (changed bool) {
	if t.listing > 0 {
		t.during = append(t.during, e)
	}
	return t.apply(e, now)
}

func (t *trackedSelection[Owner]) apply(e objectEvent, now moment) (changed bool) {
	known, belongs := t.members[e.name], !e.isGone() && t.selector.Matches(e.labels)
	if known == nil && !belongs {
		return false
	}
	if isOlder(e.state.version, t.version) || (known != nil && isOlder(e.state.version, known.version)) {
		return false
	}
	if t.learnt = now; !belongs {
		delete(t.members, e.name)
		t.index.remove(nameClue(e.name), t)
		return true
	}
	if t.members[e.name] = t.packer.pack(storeWithoutManagedFields(e.state.object())); known == nil {
		t.index.add(nameClue(e.name), t)
	}
	return true
}

// take replaces the members with those of a list that began at some moment.
func (t *trackedSelection[Owner]) take(members map[string]*stored, version string, began, now moment) (changed bool) {
	if t.learnt < began || !isOlder(version, t.version) {
		before := t.members
		t.setMembers(members)
		t.version = version
		for _, e := range t.during {
			t.apply(e, now)
		}
		changed = t.learn(now) || !maps.EqualFunc(before, members, (*stored).isSame)
	}
	t.read = t.read || t.since < began
	return changed
}

// clue is something about an object that makes it a selection's concern: a label or a name.
type clue string

const anyObject clue = ""

func labelClue(key, value string) clue { return clue(key + "=" + value) }

func nameClue(name string) clue { return clue("=" + name) }

// selectionIndex spares each event a look at every selection in its namespace.
type selectionIndex[Owner comparable] map[clue][]*trackedSelection[Owner]

func (x selectionIndex[Owner]) add(c clue, t *trackedSelection[Owner]) { x[c] = append(x[c], t) }

func (x selectionIndex[Owner]) remove(c clue, t *trackedSelection[Owner]) {
	if i := slices.Index(x[c], t); i >= 0 {
		if x[c] = slices.Delete(x[c], i, i+1); len(x[c]) == 0 {
			delete(x, c)
		}
	}
}

// concerned returns the selections that an object may join or leave.
func (x selectionIndex[Owner]) concerned(name string, set labels.Set) map[*trackedSelection[Owner]]bool {
	if len(x) == 0 {
		return nil
	}
	found, clues := map[*trackedSelection[Owner]]bool{}, []clue{anyObject, nameClue(name)}
	for key, value := range set {
		clues = append(clues, labelClue(key, value))
	}
	for _, c := range clues {
		for _, t := range x[c] {
			found[t] = true
		}
	}
	return found
}
