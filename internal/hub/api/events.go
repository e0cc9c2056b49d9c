package api

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/history"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/printable"
)

const eventsShown = 20

var (
	clusterEntries = []v1alpha1.EntryType{v1alpha1.EntryCluster, v1alpha1.EntryConnected, v1alpha1.EntryDisconnected, v1alpha1.EntryRestore}
	warningEntries = []v1alpha1.EntryType{
		v1alpha1.EntryUnhealthy, v1alpha1.EntryFailed, v1alpha1.EntryDrift, v1alpha1.EntryLost, v1alpha1.EntryDiverged, v1alpha1.EntryDisconnected,
	}
)

// events gives "kubectl describe" the end of an object's history as Kubernetes' Events.
func (s *server) events(c call) error {
	selector, err := fields.ParseSelector(c.URL.Query().Get("fieldSelector"))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	about := corev1.ObjectReference{Namespace: c.PathValue("namespace")}
	about.Kind, _ = selector.RequiresExactMatch("involvedObject.kind")
	about.Name, _ = selector.RequiresExactMatch("involvedObject.name")

	var h v1alpha1.History
	read := func(q history.Query) (v1alpha1.History, error) {
		if err := c.mayRead(q.Cluster); err != nil {
			return v1alpha1.History{}, err
		}
		return history.Read(c.Context(), s.Store, q)
	}
	switch {
	case about.Name == "" || c.flag("watch"):
		return apierrors.NewBadRequest(`the hub lists the events of one object, as "kubectl describe" asks; "hub history" has more, and can follow them`)
	case about.Kind == v1alpha1.BundleKind.Kind && about.Namespace != "":
		h, err = read(history.Query{Scope: store.Scope{Cluster: about.Namespace, Bundle: about.Name}, Limit: eventsShown})
	case about.Kind == v1alpha1.SetKind.Kind:
		if err = fleetReaders(c); err == nil {
			h, err = history.OfSet(c.Context(), s.Store, about.Name, eventsShown)
		}
	default:
		h, err = read(history.Query{Scope: store.Scope{Cluster: about.Name}, Types: clusterEntries, Limit: eventsShown})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	list := corev1.EventList{TypeMeta: typeMeta(corev1.SchemeGroupVersion.WithKind("EventList")), Items: make([]corev1.Event, len(h.Items))}
	for i, entry := range h.Items {
		list.Items[i] = eventOf(entry, about, i)
	}
	return c.reply(http.StatusOK, list)
}

func eventOf(entry v1alpha1.Entry, about corev1.ObjectReference, index int) corev1.Event {
	at := metav1.NewTime(entry.Time)
	e := corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: about.Namespace, Name: fmt.Sprintf("%s.%d.%d", about.Name, entry.Sequence, index), CreationTimestamp: at},
		InvolvedObject: about, Source: corev1.EventSource{Component: printable.Line(entry.Actor)}, FirstTimestamp: at, LastTimestamp: at, Count: 1,
		Type: corev1.EventTypeNormal, Reason: strings.ToUpper(string(entry.Type[:1])) + string(entry.Type[1:]), Message: printable.Line(entry.Message),
	}
	if about.Kind == v1alpha1.SetKind.Kind {
		e.Message = fmt.Sprintf("revision %d: %s", entry.Version, e.Message)
	} else if entry.Version != 0 {
		e.Message = fmt.Sprintf("version %d: %s", entry.Version, e.Message)
	}
	if slices.Contains(warningEntries, entry.Type) {
		e.Type = corev1.EventTypeWarning
	}
	return e
}
