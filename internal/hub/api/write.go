package api

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
)

// Edits of one object take turns, so only a status, a rollback or a delete can cost an attempt.
const maxAttempts = 20

// write is a request to store an object.
type write struct {
	store.Request
	// manager is the name that the written fields are recorded under.
	manager string
	// upsert lets an edit create the object.
	upsert bool
}

func (c call) write() (write, error) {
	request, err := c.storeRequest(nil)
	if err != nil {
		return write{}, err
	}
	manager, err := c.fieldManager()
	return write{Request: request, manager: manager}, err
}

// wholeWrite is for a body that is the whole object.
func (c call) wholeWrite(r resource) (write, object, error) {
	w, err := c.write()
	want := r.empty()
	if err == nil {
		err = c.decode(want)
	}
	if err == nil {
		err = matchURL(c, r, want)
	}
	return w, want, err
}

func (s *server) create(c call, r resource) error {
	w, want, err := c.wholeWrite(r)
	if err != nil {
		return err
	}
	if want.GetName() == "" && want.GetGenerateName() != "" {
		want.SetName(want.GetGenerateName() + rand.String(5))
	}
	want.SetManagedFields(firstOwners(s.ownersByShape, r, want, w.manager))
	stored, err := r.create(c, w.Request, want)
	if err != nil {
		return err
	}
	return s.answer(c, r, w, outcome{want: want, stored: stored})
}

func (s *server) update(c call, r resource) error {
	w, want, err := c.wholeWrite(r)
	if err != nil {
		return err
	}
	given := want.GetManagedFields()
	return s.edit(c, r, w, func(live object) (object, error) {
		want.SetManagedFields(given)
		want.SetManagedFields(r.ownersAfter(live, want, w.manager))
		return want, nil
	})
}

// change works out an object from the stored one, which it leaves as it is. Only an upsert is ever given nil.
type change func(live object) (object, error)

// outcome is a write that succeeded. Live is nil if it created the object.
type outcome struct{ live, want, stored object }

func (s *server) edit(c call, r resource, w write, change change) error {
	for range maxAttempts {
		o, err := s.attempt(c, r, w, change)
		if err == nil {
			return s.answer(c, r, w, o)
		} else if !errors.Is(err, store.ErrOutdated) {
			return err
		}
	}
	return apierrors.NewConflict(r.groupResource(), c.PathValue("name"), errors.New("it keeps changing; try again"))
}

func (s *server) attempt(c call, r resource, w write, change change) (o outcome, _ error) {
	s.editing.LockKey(c.URL.Path)
	defer func() { _ = s.editing.UnlockKey(c.URL.Path) }()

	live, err := r.get(c.Context(), c.PathValue("namespace"), c.PathValue("name"))
	command := r.update
	switch {
	case err == nil:
		o.live, w.Basis = live, live
	case apierrors.IsNotFound(err) && w.upsert:
		command = r.create
	default:
		return o, err
	}
	if o.want, err = change(o.live); err != nil {
		return o, err
	}
	if o.stored, err = command(c, w.Request, o.want); apierrors.IsAlreadyExists(err) {
		err = store.ErrOutdated
	}
	return o, err
}

func (s *server) answer(c call, r resource, w write, o outcome) error {
	warnings, code, version := r.warnings(o.want), http.StatusCreated, ""
	if o.live != nil {
		code, version = http.StatusOK, o.live.GetResourceVersion()
	}
	if o.live != nil && o.live.GetGeneration() != o.stored.GetGeneration() && w.manager != v1alpha1.CLIManager {
		warnings = append(warnings, s.pruneWarnings(c.Context(), asBundle(o.live), asBundle(o.stored))...)
	}
	for _, warning := range warnings {
		c.warn(warning)
	}
	if w.DryRun { // The number that the write took was given back.
		o.stored.SetResourceVersion(version)
	}
	s.logChange(c, r, w.Request, o.stored)
	return c.reply(code, r.show(o.stored))
}

// matchURL checks that the body is of the object that the URL names, and fills in its namespace.
func matchURL(c call, r resource, o object) error {
	if gvk := o.GetObjectKind().GroupVersionKind(); !gvk.Empty() && gvk != r.gvk {
		return apierrors.NewBadRequest(fmt.Sprintf("the body has apiVersion %q and kind %q; this URL takes %q and %q",
			gvk.GroupVersion(), gvk.Kind, r.gvk.GroupVersion(), r.gvk.Kind))
	}
	namespace := c.PathValue("namespace")
	if r.namespaced && cmp.Or(o.GetNamespace(), namespace) != namespace {
		return apierrors.NewBadRequest(fmt.Sprintf("metadata.namespace is %q, but the URL has %q", o.GetNamespace(), namespace))
	}
	o.SetNamespace(namespace)
	if name := c.PathValue("name"); name != "" && o.GetName() != name {
		return apierrors.NewBadRequest(fmt.Sprintf("metadata.name is %q, but the URL has %q", o.GetName(), name))
	}
	return nil
}

func (s *server) logChange(c call, r resource, request store.Request, o object) {
	if request.DryRun {
		return
	}
	log := s.Logger.With("method", c.Method, "actor", c.actor)
	if r.namespaced {
		log.Info("bundle written", "cluster", o.GetNamespace(), "bundle", o.GetName(), "version", o.GetGeneration())
	} else if set, isSet := o.(*v1alpha1.BundleSet); isSet {
		log.Info("set written", "set", set.Name, "revision", set.Status.Revision, "phase", set.Status.Phase)
	} else {
		log.Info("cluster written", "cluster", o.GetName())
	}
}
