package api

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/spokewire/spokewire/internal/hub/store"
)

func (s *server) delete(c call, r resource) error {
	var options metav1.DeleteOptions
	if err := c.decode(&options); err != nil {
		return err
	}
	if r.workPath != nil && !cascades(options, c.URL.Query()) {
		return apierrors.NewBadRequest("a delete takes no propagation policy but Foreground or Background; " +
			"to keep a bundle's objects, set its " + strings.Join(r.inWork("deleteOption", "propagationPolicy"), ".") + " to Orphan and then delete it")
	}
	request, err := c.storeRequest(options.DryRun)
	if err != nil {
		return err
	}
	deleted, err := r.delete(c, request, ptr.Deref(options.Preconditions, store.Preconditions{}))
	if err != nil {
		return err
	}
	if request.DryRun { // The number that the write took was given back.
		deleted.SetResourceVersion("")
	}
	s.logChange(c, r, request, deleted)
	return c.reply(http.StatusOK, deleted)
}

// cascades is false for any way to ask that objects be kept, which must not be ignored.
func cascades(options metav1.DeleteOptions, query url.Values) bool {
	policies := []string{string(ptr.Deref(options.PropagationPolicy, "")), query.Get("propagationPolicy")}
	unknown := func(policy string) bool { return policy != "" && policy != "Foreground" && policy != "Background" }
	orphan := ptr.Deref(options.OrphanDependents, false) || cmp.Or(query.Get("orphanDependents"), "false") != "false" //nolint:staticcheck // Old clients send it.
	return !orphan && !slices.ContainsFunc(policies, unknown)
}
