package api

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const atParameter = "at"

func (s *server) moment(c call) error {
	at, err := c.point(atParameter)
	if err != nil {
		return err
	} else if at == nil {
		return apierrors.NewBadRequest("give the parameter at")
	}
	moment, err := s.Store.Moment(c.Context(), *at)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, moment)
}

func (s *server) bundlesAt(c call, r resource, query store.Query) ([]metav1.Object, int64, error) {
	if r.gvk != v1alpha1.BundleKind {
		return nil, 0, apierrors.NewBadRequest("only bundles can be read at a past point; a cluster has its history")
	}
	at, err := c.point(atParameter)
	if err != nil {
		return nil, 0, err
	}
	works, moment, err := s.Store.BundlesAt(c.Context(), query, *at)
	for _, unknown := range moment.Unknown {
		c.warn(unknown)
	}
	return works, moment.Sequence, err
}

func (s *server) listAt(c call, r resource, f form, options metav1.ListOptions, query store.Query) error {
	if options.Watch {
		return apierrors.NewBadRequest("a watch starts at a resourceVersion, and takes no at")
	}
	works, seq, err := s.bundlesAt(c, r, query)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, f.list(r, works, metav1.ListMeta{ResourceVersion: formatSeq(seq)}))
}

func (s *server) getAt(c call, r resource, f form) error {
	name := c.PathValue("name")
	works, _, err := s.bundlesAt(c, r, store.Query{Kind: r.kind, Namespace: c.PathValue("namespace"), Fields: fields.OneTermEqualSelector(store.NameField, name)})
	if err != nil {
		return err
	} else if len(works) == 0 {
		return apierrors.NewNotFound(r.groupResource(), name)
	}
	return c.reply(http.StatusOK, f.one(r, works[0]))
}
