package api

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/hub/store"
)

func (s *server) get(c call, r resource) error {
	f, err := c.form()
	if err != nil {
		return err
	} else if c.URL.Query().Has(atParameter) {
		return s.getAt(c, r, f)
	}
	o, err := r.get(c.Context(), c.PathValue("namespace"), c.PathValue("name"))
	if missing, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsNotFound(err) && s.lacksCluster(c) {
		missing.ErrStatus.Message += ": " + noCluster(c.PathValue("namespace"))
	}
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, f.one(r, o))
}

func (s *server) list(c call, r resource) error {
	options, query, err := c.listOptions(r)
	if err != nil {
		return err
	}
	f, err := c.form()
	query.Brief = f.isBrief()
	switch {
	case err != nil:
		return err
	case c.URL.Query().Has(atParameter):
		return s.listAt(c, r, f, options, query)
	case options.Watch:
		return s.watch(c, r, f, options, query)
	}

	from, err := cursorOf(options)
	if err != nil {
		return err
	}
	page, err := s.Store.ListPage(c.Context(), query, from, options.Limit)
	if err != nil {
		return err
	}
	if len(page.Objects) == 0 && f.table && s.lacksCluster(c) {
		c.warn(noCluster(query.Namespace) + "; -A shows the bundles of all")
	}
	return c.reply(http.StatusOK, f.list(r, page.Objects, metav1.ListMeta{ResourceVersion: formatSeq(page.Next.Seq), Continue: continueToken(page)}))
}

// lacksCluster reports whether the URL has a namespace that is no cluster. Most often, kubectl's -n was left out.
func (s *server) lacksCluster(c call) bool {
	if c.PathValue("namespace") == "" {
		return false
	}
	_, err := s.Store.GetCluster(c.Context(), c.PathValue("namespace"))
	return apierrors.IsNotFound(err)
}

// continueToken goes on from the page's last object. The store's own cursor may name one that it passed over, in a cluster that is not the caller's.
func continueToken(page store.Page) string {
	if page.Next.After == "" {
		return ""
	}
	last := page.Objects[len(page.Objects)-1]
	data, _ := json.Marshal(store.Cursor{Seq: page.Next.Seq, After: strings.TrimPrefix(last.GetNamespace()+"/"+last.GetName(), "/")}) // It has only a number and a string.
	return base64.RawURLEncoding.EncodeToString(data)
}

// cursorOf gives the newest state for a resourceVersion that need not match exactly.
func cursorOf(options metav1.ListOptions) (from store.Cursor, err error) {
	switch {
	case options.Continue != "":
		data, err := base64.RawURLEncoding.DecodeString(options.Continue)
		if err != nil || json.Unmarshal(data, &from) != nil || from.Seq <= 0 {
			return from, apierrors.NewBadRequest("continue is not a token of this hub; list again without it")
		}
	case options.ResourceVersionMatch == metav1.ResourceVersionMatchExact:
		if from.Seq, err = parseSeq(options.ResourceVersion); err == nil && from.Seq == 0 {
			err = apierrors.NewBadRequest("resourceVersionMatch=Exact needs a resourceVersion above 0")
		}
	}
	return from, err
}

func formatSeq(seq int64) string { return strconv.FormatInt(seq, 10) }

// parseSeq takes no resource version for 0.
func parseSeq(resourceVersion string) (int64, error) {
	seq, err := strconv.ParseUint(resourceVersion, 10, 63)
	if err != nil && resourceVersion != "" {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %.40q is not a number", resourceVersion))
	}
	return int64(seq), nil
}
