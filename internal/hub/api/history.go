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
	if q.ShowSecrets && !c.caller.ReadsSecrets() {
		return q, c.refuse("see the data of Secrets", "an admin, or an editor of the cluster; leave out --show-secrets")
	}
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
	var diagnosis v1alpha1.Diagnosis
	if q.Cluster == "" && !c.caller.ReadsFleet() {
		diagnosis, err = s.explainEach(c.Context(), q, c.caller.Clusters)
	} else if err = c.mayRead(q.Cluster); err == nil {
		diagnosis, err = history.Explain(c.Context(), s.Store, q, s.Online())
	}
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, diagnosis)
}

// explainEach answers as if the fleet had only these clusters.
func (s *server) explainEach(ctx context.Context, q history.Query, clusters []string) (v1alpha1.Diagnosis, error) {
	all := v1alpha1.Diagnosis{Items: []v1alpha1.Explanation{}}
	for _, q.Cluster = range clusters {
		d, err := history.Explain(ctx, s.Store, q, s.Online())
		if err != nil && !apierrors.IsNotFound(err) {
			return all, err
		}
		all.Bundles, all.Items = all.Bundles+d.Bundles, append(all.Items, d.Items...)
	}
	if all.Bundles > 1 {
		all.Items = slices.DeleteFunc(all.Items, func(e v1alpha1.Explanation) bool { return e.Healthy })
	}
	return all, nil
}

func (s *server) exportLog(c call) error {
	q, err := c.historyQuery()
	if err != nil {
		return err
	} else if q.Bundle != "" && q.Cluster == "" {
		return apierrors.NewBadRequest("a bundle needs its cluster")
	}
	s.Logger.Info("log export started", "actor", c.actor, "cluster", q.Cluster, "secrets", q.ShowSecrets)
	if !c.caller.ReadsSecrets() { // An editor exports one cluster, and so no user.
		q.Conceal = c.conceal.eventData
	}
	return s.stream(c, "log export", jsonLines, func(w io.Writer) error { return history.Export(c.Context(), s.Store, q, w) })
}

// traffic is for admins even when it is redacted: resync requests and heartbeats have hashes of statuses
// without a key, which would confirm a guess at a Secret's feedback, and broadcasts come from every cluster.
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
