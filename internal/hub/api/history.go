package api

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
)

func (c call) historyQuery() (q history.Query, err error) {
	values := c.URL.Query()
	q = history.Query{Scope: store.Scope{Cluster: values.Get("cluster"), Bundle: values.Get("bundle")}, ShowSecrets: c.flag("showSecrets")}
	if q.Cluster != "" && len(validation.IsDNS1123Label(q.Cluster)) > 0 {
		return q, apierrors.NewBadRequest(fmt.Sprintf("%.64q is not the name of a cluster", q.Cluster))
	}
	for _, name := range values["type"] {
		if !slices.Contains(v1alpha1.EntryTypes, v1alpha1.EntryType(name)) {
			return q, apierrors.NewBadRequest(fmt.Sprintf("there is no type %.40q; the types are %v", name, v1alpha1.EntryTypes))
		}
		q.Types = append(q.Types, v1alpha1.EntryType(name))
	}
	if q.Since, err = c.point("since"); err != nil {
		return q, err
	}
	if q.Until, err = c.point("until"); err != nil {
		return q, err
	}
	if q.Since != nil && q.Until != nil && q.Since.Time.IsZero() == q.Until.Time.IsZero() && (q.Since.Seq > q.Until.Seq || q.Since.Time.After(q.Until.Time)) {
		return q, apierrors.NewBadRequest("since is after until")
	}
	limit, err := c.number("limit")
	q.Limit = int(limit)
	return q, err
}

func (s *server) history(c call) error {
	q, err := c.historyQuery()
	switch follow := c.flag("follow"); {
	case err != nil:
		return err
	case q.Cluster == "":
		return apierrors.NewBadRequest("a history needs a cluster")
	case follow && q.Until != nil:
		return apierrors.NewBadRequest("a history that is followed has no until")
	case follow:
		return s.endless(c, "history", func(ctx context.Context, w io.Writer) error {
			encoder := json.NewEncoder(w)
			return history.Follow(ctx, s.Store, q, func(h v1alpha1.History) error { return encoder.Encode(h) })
		})
	}
	h, err := history.Read(c.Context(), s.Store, q)
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, h)
}

func (s *server) explain(c call) error {
	q, err := c.historyQuery()
	if err != nil {
		return err
	}
	diagnosis, err := history.Explain(c.Context(), s.Store, q, s.Online())
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, diagnosis)
}

func (s *server) exportLog(c call) error {
	q, err := c.historyQuery()
	if err != nil {
		return err
	} else if q.Bundle != "" && q.Cluster == "" {
		return apierrors.NewBadRequest("a bundle needs its cluster")
	}
	s.Logger.Info("log export started", "actor", c.actor, "cluster", q.Cluster, "secrets", q.ShowSecrets)
	return s.stream(c, "log export", jsonLines, func(w io.Writer) error { return history.Export(c.Context(), s.Store, q, w) })
}

func (s *server) traffic(c call) error {
	q, err := c.historyQuery()
	if err == nil && q.Cluster != "" {
		_, err = s.Store.GetCluster(c.Context(), q.Cluster)
	}
	if err != nil {
		return err
	}
	s.Logger.Info("recording started", "actor", c.actor, "cluster", q.Cluster, "secrets", q.ShowSecrets)
	return s.endless(c, "recording", func(ctx context.Context, w io.Writer) error { return s.RecordTraffic(ctx, w, q.Cluster, q.ShowSecrets) })
}
