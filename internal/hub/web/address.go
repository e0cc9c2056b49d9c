package web

import (
	"fmt"
	"maps"
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
)

func pathOf(scope store.Scope) string {
	switch {
	case scope == everySet:
		return root + "sets"
	case scope.Set != "":
		return root + "sets/" + url.PathEscape(scope.Set)
	case scope.Cluster == "":
		return root
	case scope.Bundle == "":
		return root + "clusters/" + url.PathEscape(scope.Cluster)
	}
	return pathOf(store.Scope{Cluster: scope.Cluster}) + "/bundles/" + url.PathEscape(scope.Bundle)
}

// address is a page's URL, from which its links are made.
type address struct {
	path  string
	query url.Values
}

// With returns the URL of the first page of its list, with parameters set from pairs of name and value. An empty value removes one.
func (a address) With(pairs ...string) string {
	query := url.Values{}
	maps.Copy(query, a.query)
	query.Del("page")
	for i := 0; i+1 < len(pairs); i += 2 {
		if query.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			query.Del(pairs[i])
		}
	}
	if len(query) == 0 {
		return a.path
	}
	return a.path + "?" + query.Encode()
}

// Get returns a parameter.
func (a address) Get(name string) string { return a.query.Get(name) }

// searchField is the parameter "q", with what it searches.
type searchField struct{ Text, Hint string }

// Search returns the page's search field.
func (a address) Search(hint string) searchField { return searchField{a.Get("q"), hint} }

// number returns 0 if the parameter is not there.
func (a address) number(name string, bits int) (int64, error) {
	text := a.Get(name)
	n, err := strconv.ParseInt(text, 10, bits)
	if text != "" && (err != nil || n < 1) {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%s is %.40q; give a number from 1 up", name, text))
	}
	return n, nil
}

// pager says which part of a list is shown.
type pager struct {
	First, Last, Total int
	Previous, Next     string
}

// paginate takes a page that is not there for the nearest one, since lists shrink while they are looked at.
func paginate[T any](all []T, size int, here address) ([]T, pager) {
	pages := max((len(all)+size-1)/size, 1)
	number, _ := strconv.Atoi(here.Get("page"))
	number = min(max(number, 1), pages)
	p := pager{First: (number-1)*size + 1, Last: min(number*size, len(all)), Total: len(all)}
	if number > 1 {
		p.Previous = here.With("page", strconv.Itoa(number-1))
	}
	if number < pages {
		p.Next = here.With("page", strconv.Itoa(number+1))
	}
	return all[p.First-1 : p.Last], p
}
