package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/auth"
)

const sessionTime = 12 * time.Hour

var loginTemplate = layout("login.html")

// A visitor is whoever sent a request.
type visitor struct {
	auth.Caller
	signedIn bool
	// err is set if the database could not say whether the visitor has signed out.
	err error
}

type visitorKey struct{}

// withVisitor has r's visitor looked up once, and only if a handler asks.
func (d *dashboard) withVisitor(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), visitorKey{}, sync.OnceValue(func() visitor { return d.identify(r) })))
}

func visitorOf(r *http.Request) visitor { return r.Context().Value(visitorKey{}).(func() visitor)() }

// identify puts a session before a bearer header, which a proxy may add to every request.
func (d *dashboard) identify(r *http.Request) visitor {
	for _, s := range d.sessions(r) {
		var ended bool
		err := connect.To(d.Writes).QueryRow(r.Context(), `select exists (select from sluice.ended_session where id = $1)`, s.ID).Scan(&ended)
		if !ended {
			return visitor{s.Caller, true, err}
		}
	}
	return visitor{Caller: d.Access.Identify(r)}
}

func (d *dashboard) sessions(r *http.Request) []auth.Session {
	return d.Access.Sessions(d.site, r, time.Now())
}

func (d *dashboard) allows(r *http.Request, scope auth.Scope) bool { return visitorOf(r).May(scope) }

func (d *dashboard) guard(scope auth.Scope, next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch v := visitorOf(r); {
		case v.err != nil:
			d.refuse(w, r, v.err)
		case v.May(scope):
			next(w, r.WithContext(auth.WithCaller(r.Context(), v.Caller)))
		case v.Confined():
			d.refuse(w, r, refusalError{http.StatusForbidden, "The dashboard shows all tenants, and you are confined to some. Use the API, or a token without tenants."})
		case v.May(auth.Read) && d.Access.HasTokens():
			d.refuse(w, r, refusalError{http.StatusForbidden, "This token may only look. Sign in with one that has the admin scope."})
		case v.May(auth.Read):
			d.refuse(w, r, refusalError{http.StatusForbidden, "You may only look. Acting needs the admin scope, which the application has not given you."})
		case !d.Access.HasTokens() && !d.Access.Closed():
			d.refuse(w, r, refusalError{http.StatusForbidden, "The application has not given you the read scope. Sign in to it, and then come back."})
		case r.Method == http.MethodPost:
			d.askForToken(w, r, r.PostFormValue("back"), "Nothing was changed. Sign in, and then try again.")
		default:
			d.askForToken(w, r, r.URL.RequestURI(), "")
		}
	})
}

func (d *dashboard) askForToken(w http.ResponseWriter, r *http.Request, back, problem string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	if d.Access.Closed() {
		d.refuse(w, r, refusalError{http.StatusUnauthorized, auth.HowToOpen})
		return
	}
	action := d.BasePath + "/login"
	if d.BasePath == "" {
		// A proxy may serve this page under a path that it has not told of. The token must not go to whatever is at that host's root.
		action = strings.Repeat("../", max(strings.Count(r.URL.EscapedPath(), "/")-1, 0)) + "login"
	}
	d.render(w, r, http.StatusUnauthorized, frame{view: view{
		template: loginTemplate, Title: "Sign in", Data: struct{ Action, Back, Problem string }{action, back, problem},
	}})
}

func (d *dashboard) login(w http.ResponseWriter, r *http.Request) {
	if err := parseForm(r); err != nil {
		d.refuse(w, r, err)
		return
	}
	session, ok := d.Access.SignIn(d.site, strings.TrimSpace(r.PostForm.Get("token")), time.Now().Add(sessionTime))
	if !ok {
		d.askForToken(w, r, r.PostForm.Get("back"), "This node has no such token with the read or admin scope and without tenants.")
		return
	}
	_ = d.endSessions(w, r) // It is logged, and no reason to keep the operator out.
	d.setCookie(w, r, session.CookieName, session.CookieValue, int(sessionTime.Seconds()))
	d.goBack(w, r)
}

func (d *dashboard) logout(w http.ResponseWriter, r *http.Request) {
	if err := d.endSessions(w, r); err != nil {
		r.Header.Del("Cookie") // The page is drawn for someone who has left.
		d.refuse(w, d.withVisitor(r), refusalError{http.StatusServiceUnavailable, "The sign-out was not stored, since the database gave no answer. " +
			"This browser has dropped its session, but a copy of its cookie would be good for up to 12 hours. To end that sooner, replace the token."})
		return
	}
	d.redirect(w, r, "/")
}

// endSessions takes the browser's cookies, and stores that no copy of them is good any more.
func (d *dashboard) endSessions(w http.ResponseWriter, r *http.Request) (failed error) {
	for _, s := range d.sessions(r) {
		d.setCookie(w, r, s.CookieName, "", -1)
		// A row outlasts its cookie by a day, for nodes whose clocks are behind.
		_, err := connect.To(d.Writes).Exec(r.Context(), `
			with old as (delete from sluice.ended_session where id = any(array(
				select id from sluice.ended_session where expires_at < now() - interval '1 day' limit 100 for update skip locked)))
			insert into sluice.ended_session values ($1, $2) on conflict do nothing`, s.ID, s.Expires)
		if err != nil {
			d.Logger.WarnContext(r.Context(), "a sign-out was not stored, so a copy of its cookie is good until it expires", "by", s.Name, "error", err)
			failed = err
		}
	}
	return failed
}

// setCookie keeps the cookie from the host's other applications.
func (d *dashboard) setCookie(w http.ResponseWriter, r *http.Request, name, value string, seconds int) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: d.BasePath + "/", MaxAge: seconds, HttpOnly: true, Secure: overTLS(r),
		// Lax, so that a link in an alert opens its page. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
	})
}

// overTLS believes the browser before a proxy: over plain HTTP it would drop a secure cookie without a word.
func overTLS(r *http.Request) bool {
	if scheme, _, ok := strings.Cut(r.Header.Get("Origin"), "://"); ok {
		return scheme == "https"
	}
	return r.TLS != nil || strings.HasPrefix(strings.ToLower(r.Header.Get("X-Forwarded-Proto")), "https")
}

// goBack redirects to the page that the form names, if that is one of this site's.
func (d *dashboard) goBack(w http.ResponseWriter, r *http.Request) {
	back := r.PostForm.Get("back")
	if _, err := url.ParseRequestURI(back); err != nil || back[0] != '/' || strings.HasPrefix(back, "//") || strings.Contains(back, `\`) {
		back = "/"
	}
	d.redirect(w, r, back)
}
