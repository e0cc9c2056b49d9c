package web

import (
	"net/http"
	"time"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
)

// Login returns a link for someone whom the caller has authenticated. The token is in the fragment,
// which reaches no proxy's log, and which a chat's preview of the link does not use up.
func (d *Dashboard) Login(who v1alpha1.User) v1alpha1.Login {
	return v1alpha1.Login{
		Link:        root + "login#" + d.sessions.newLink(grant{Actor: who.Name, User: who.UID}),
		LinkSeconds: int64(linkLifetime / time.Second), SessionSeconds: int64(sessionLifetime / time.Second),
	}
}

func (d *Dashboard) loginPage(w http.ResponseWriter, r *http.Request) {
	d.render(w, r, frame{page: page{template: "login", Title: "Log in"}})
}

func (d *Dashboard) logIn(w http.ResponseWriter, r *http.Request) {
	const maxBodyBytes = 1 << 10
	r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
	session, actor := d.sessions.redeem(r.PostFormValue("token"))
	if session == "" {
		http.Error(w, `the link was used or has expired; "hub ui" prints another`, http.StatusForbidden)
		return
	}
	d.config.Logger.Info("dashboard login", "actor", actor)
	d.setCookie(w, session, int(sessionLifetime/time.Second))
	w.WriteHeader(http.StatusNoContent)
}

func (d *Dashboard) logOut(w http.ResponseWriter, r *http.Request) {
	if session, valid, _ := d.sessions.find(d.token(r)); valid {
		d.sessions.end(d.token(r))
		d.config.Logger.Info("dashboard logout", "actor", session.Actor)
	}
	d.setCookie(w, "", -1)
	http.Redirect(w, r, root, http.StatusSeeOther)
}

// setCookie is Lax so that a page's link works from a chat or a ticket. No GET changes anything.
func (d *Dashboard) setCookie(w http.ResponseWriter, token string, seconds int) {
	http.SetCookie(w, &http.Cookie{Name: d.cookie, Value: token, Path: "/", MaxAge: seconds, HttpOnly: true, Secure: true, SameSite: http.SameSiteLaxMode})
}

func (d *Dashboard) token(r *http.Request) string {
	cookie, err := r.Cookie(d.cookie)
	if err != nil {
		return ""
	}
	return cookie.Value
}
