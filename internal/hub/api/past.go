package api

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

const atParameter = "at"

// point returns nil if the parameter is not there.
func (c call) point(parameter string) (*store.Point, error) {
	values := c.URL.Query()
	if !values.Has(parameter) {
		return nil, nil
	}
	text := values.Get(parameter)
	if seq, err := strconv.ParseUint(text, 10, 63); err == nil {
		return &store.Point{Seq: int64(seq)}, nil
	}
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return &store.Point{Time: at}, nil
	}
	return nil, apierrors.NewBadRequest(fmt.Sprintf("%s is %.40q; give a sequence number or an RFC 3339 time", parameter, text))
}

// number returns 0 if the parameter is not there.
func (c call) number(parameter string) (int32, error) {
	text := c.URL.Query().Get(parameter)
	n, err := strconv.ParseUint(text, 10, 31)
	if text != "" && err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("%s is %.40q; give a number from 0 to 2147483647", parameter, text))
	}
	return int32(n), nil
}

func (c call) flag(parameter string) bool { return c.URL.Query().Get(parameter) == "true" }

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

func (s *server) version(c call) error {
	number, err := c.number("number")
	if err != nil {
		return err
	}
	work, err := s.Store.GetVersion(c.Context(), c.PathValue("namespace"), c.PathValue("name"), number, c.flag("previous"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, c.conceal.object(work))
}

func (s *server) rollback(c call) error {
	var wanted v1alpha1.Rollback
	if err := c.decode(&wanted); err != nil {
		return err
	}
	request, err := c.storeRequest(nil)
	if err != nil {
		return err
	}
	result, err := s.Store.Rollback(c.Context(), request, c.PathValue("namespace"), c.PathValue("name"), wanted.To)
	if err != nil {
		return err
	}
	if request.DryRun { // The number that the write took was given back.
		result.Work.ResourceVersion = ""
	} else if result.Changed {
		s.logChange(c, s.bundles(), request, result.Work)
	}
	return c.reply(http.StatusOK, result)
}
