package api

import (
	"context"
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/rollout"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/standing"
)

func (s *server) sets() resource {
	return resource{
		gvk: v1alpha1.SetKind, plural: "bundlesets", shortNames: []string{"bs"}, kind: store.Sets, table: setTable, access: ofSets, workPath: []string{"spec", "template", "spec"},
		empty: func() object { return &v1alpha1.BundleSet{} },
		get:   func(ctx context.Context, _, name string) (object, error) { return s.Store.GetSet(ctx, name) },
		show:  func(o metav1.Object) object { return o.(object) },
		commands: &commands{
			create: writing(s.Store.CreateSet),
			update: func(c call, r store.Request, o object) (object, error) {
				return s.Store.UpdateSet(c.Context(), r, o.(*v1alpha1.BundleSet), c.flag(v1alpha1.ConfirmRemovalParameter))
			},
			delete: func(c call, r store.Request, p store.Preconditions) (object, error) {
				return s.Store.DeleteSet(c.Context(), r, c.PathValue("name"), p)
			},
			warnings: func(o object) []string { return append(metadataWarnings(o), specWarnings(*workOf(o))...) },
		},
	}
}

func (s *server) routeSets(mux *http.ServeMux) {
	_, _, set := s.sets().paths()
	for pattern, handler := range map[string]http.Handler{
		"POST " + set + "/pause":   s.handle(func(c call) error { return s.steer(c, &struct{}{}, s.Store.Pause) }),
		"POST " + set + "/resume":  s.handle(func(c call) error { return s.steer(c, &struct{}{}, s.Store.Resume) }),
		"POST " + set + "/undo":    s.handle(s.undo),
		"GET " + set + "/clusters": s.handleFor(fleetReaders, s.members),
		"GET " + set + "/history":  s.handleFor(fleetReaders, s.setHistory),
		"GET " + set + "/preview":  s.handleFor(fleetReaders, s.preview),
		"POST " + set + "/preview": s.handle(s.preview), // A template of one's own could put any value anywhere.
	} {
		mux.Handle(pattern, handler)
	}
}

// steer reads the body, which may be missing, and runs a command on a set's rollout.
func (s *server) steer(c call, body any, command func(context.Context, store.Request, string) (*v1alpha1.BundleSet, error)) error {
	request, err := c.storeRequest(nil)
	if err == nil && c.ContentLength != 0 {
		err = c.decode(body)
	}
	if err != nil {
		return err
	}
	set, err := command(c.Context(), request, c.PathValue("name"))
	if err != nil {
		return err
	}
	if request.DryRun { // The number that the write took was given back.
		set.ResourceVersion = ""
	}
	s.logChange(c, s.sets(), request, set)
	return c.reply(http.StatusOK, set)
}

func (s *server) undo(c call) error {
	var wanted v1alpha1.Undo
	return s.steer(c, &wanted, func(ctx context.Context, r store.Request, name string) (*v1alpha1.BundleSet, error) {
		return s.Store.Undo(ctx, r, name, wanted.To)
	})
}

func (s *server) members(c call) error {
	members, err := rollout.Members(c.Context(), s.Store, c.PathValue("name"))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, members)
}

func (s *server) setHistory(c call) error {
	limit, err := c.number("limit")
	if err != nil {
		return err
	}
	h, err := history.OfSet(c.Context(), s.Store, c.PathValue("name"), int(limit))
	if err != nil {
		return err
	}
	return c.reply(http.StatusOK, h)
}

func (s *server) preview(c call) (err error) {
	cluster := c.URL.Query().Get("cluster")
	var set object
	switch {
	case cluster == "":
		return apierrors.NewBadRequest("a preview needs the parameter cluster")
	case c.Method == http.MethodPost:
		_, set, err = c.wholeWrite(s.sets())
	default:
		set, err = s.Store.GetSet(c.Context(), c.PathValue("name"))
	}
	if err != nil {
		return err
	}
	if err := s.mayPreview(c, set.(*v1alpha1.BundleSet), cluster); err != nil {
		return err
	}
	work, selected, err := s.Store.Preview(c.Context(), set.(*v1alpha1.BundleSet), cluster)
	if err != nil {
		return err
	} else if !selected {
		c.warn(fmt.Sprintf("the set does not select cluster %s", cluster))
	}
	return c.reply(http.StatusOK, c.conceal.object(work))
}

// mayPreview keeps a viewer from filling a cluster's values into a template that was never meant for
// it, which may show in a ConfigMap what that cluster has for a Secret.
func (s *server) mayPreview(c call, set *v1alpha1.BundleSet, name string) error {
	if c.caller.ReadsSecrets() {
		return nil
	}
	cluster, err := s.Store.GetCluster(c.Context(), name)
	if err == nil && !store.SelectorOf(set.Spec.ClusterSelector).Matches(labels.Set(cluster.Labels)) {
		return c.refuse("preview a set on a cluster that it does not select", "an admin")
	}
	return err
}

// asBundle lets a set's template be compared as a bundle is.
func asBundle(o object) *workv1.ManifestWork {
	if work, isBundle := o.(*workv1.ManifestWork); isBundle {
		return work
	}
	return &workv1.ManifestWork{Spec: *workOf(o)}
}

var setTable = table{
	[]column{
		nameColumn,
		{Name: "Revision", Type: "integer", Description: "Rises when the template changes."},
		{Name: "Phase", Type: "string", Description: "Where its rollout stands."},
		{Name: "Clusters", Type: "integer", Description: "Those that it selects."},
		{Name: "Healthy", Type: "integer", Description: "Those that are healthy at this revision."},
		{Name: "Failed", Type: "integer", Description: "Those on which it has failed, or is overdue."},
		{Name: "Blocked", Type: "integer", Description: "Those that cannot be given it."},
		{Name: "Offline", Type: "integer"},
		ageColumn,
		{Name: "Message", Type: "string", Priority: wide, Description: "What the rollout waits for, or why it has halted."},
	},
	func(o object, now time.Time) []any {
		set := o.(*v1alpha1.BundleSet)
		status, n := set.Status, set.Status.Clusters
		return []any{
			set.Name, status.Revision, string(status.Phase), n.Total, n.Healthy, n.Failed, n.Blocked, n.Offline,
			standing.Age(now, set.CreationTimestamp), status.Message,
		}
	},
}
