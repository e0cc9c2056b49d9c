package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/printable"
)

// page is a template with what it shows.
type page struct {
	template string
	// status is 0 for 200.
	status int
	Title  string
	Body   any
}

// frame is a page with what surrounds it.
type frame struct {
	page
	Scope store.Scope
	// Session is nil for a visitor who is not logged in.
	Session *visitor
	// Live is the stream that sends another Stamp when the page has changed.
	Live, Stamp string
	BrokerDown  bool
	Build       string
	Now         time.Time
}

// visit is a request for a page, by someone who is logged in.
type visit struct {
	scope store.Scope
	here  address
	overview
}

// problem is the body of a page that cannot be shown.
type problem struct{ Heading, Message string }

// private makes a handler of a page that needs a session.
func (d *Dashboard) private(show func(context.Context, visit) (page, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		session, _, err := d.visitor(r)
		if err != nil {
			d.render(w, r, frame{page: d.problemPage(r.Context(), err)})
			return
		} else if session == nil {
			d.render(w, r, frame{page: page{template: "loggedout", status: http.StatusForbidden, Title: "Logged out"}})
			return
		}
		scope := store.Scope{Cluster: r.PathValue("cluster"), Bundle: r.PathValue("bundle"), Set: r.PathValue("set")}
		if r.URL.Path == pathOf(everySet) {
			scope = everySet
		}
		f := frame{Scope: scope, Session: session, BrokerDown: !d.config.Online()}
		if err := session.maySee(scope); err != nil {
			f.page = d.problemPage(r.Context(), err)
			d.render(w, r, f)
			return
		}
		f.Live = root + "live?" + url.Values{"cluster": {scope.Cluster}, "bundle": {scope.Bundle}, "set": {scope.Set}}.Encode()
		// First the stamp, so that a change from here on has the page fetched again.
		all, revision, err := d.index.look(r.Context(), scope)
		if f.Stamp = stamp(revision, f.BrokerDown); err == nil {
			f.page, err = show(r.Context(), visit{scope, address{pathOf(scope), r.URL.Query()}, session.narrow(all)})
		}
		if err != nil {
			f.page = d.problemPage(r.Context(), err)
		}
		d.render(w, r, f)
	}
}

func noSuchPage(context.Context, visit) (page, error) {
	return page{}, notFound("the dashboard has no such page")
}

func notFound(message string) error {
	err := apierrors.NewBadRequest(message)
	err.ErrStatus.Code = http.StatusNotFound
	return err
}

// problemPage keeps the hub's own failures to its log, since they may quote what is stored.
func (d *Dashboard) problemPage(ctx context.Context, err error) page {
	status, p := http.StatusInternalServerError, problem{"The hub cannot show this page", "its log says why"}
	if known, ok := errors.AsType[*apierrors.StatusError](err); ok {
		status, p = int(known.ErrStatus.Code), problem{"This address is not valid", known.ErrStatus.Message}
	} else if ctx.Err() == nil {
		d.config.Logger.Error("dashboard request failed", "error", err)
	}
	switch status {
	case http.StatusNotFound:
		p.Heading = "Not found"
	case http.StatusForbidden:
		p.Heading = "Not allowed"
	}
	return page{template: "problem", status: status, Title: p.Heading, Body: p}
}

func (d *Dashboard) render(w http.ResponseWriter, r *http.Request, f frame) {
	f.Build, f.Now = d.assets.build, time.Now()
	var html strings.Builder
	if err := d.assets.templates.ExecuteTemplate(&html, f.template+".html", f); err != nil {
		p := d.problemPage(r.Context(), err)
		http.Error(w, p.Title, p.status)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if f.status != 0 {
		w.WriteHeader(f.status)
	}
	// The templates escape markup. This shows control characters, and those that would reorder the text around them.
	_, _ = io.WriteString(w, printable.Lines(html.String()))
}
