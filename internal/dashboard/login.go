package dashboard

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/auth"
)

// The cookie holds the token itself. So every node can check it, and it stops
// working when the token leaves the configuration.
const (
	tokenCookie  = "sluice_token"
	loginSeconds = 12 * 60 * 60
)

var loginTemplate = layout("login.html")

func cookie(r *http.Request, name, value string, seconds int) *http.Cookie {
	return &http.Cookie{
		Name: name, Value: value, Path: "/", MaxAge: seconds, HttpOnly: true,
		// Lax, so that a link in an alert opens its page. No GET changes anything.
		SameSite: http.SameSiteLaxMode,
		Secure:   r.TLS != nil || r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

func (d *dashboard) allows(r *http.Request, scope auth.Scope) bool {
	var token string
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	} else if c, err := r.Cookie(tokenCookie); err == nil {
		token, _ = url.QueryUnescape(c.Value) // A damaged token is none.
	}
	return d.Tokens.Allows(token, scope)
}

func (d *dashboard) guard(scope auth.Scope, next http.HandlerFunc) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case d.allows(r, scope):
			next(w, r)
		case d.allows(r, auth.Read):
			d.refuse(w, r, refusalError{http.StatusForbidden, "This token may only look. Sign in with one that has the admin scope."})
		case r.Method == http.MethodPost:
			d.askForToken(w, r, r.PostFormValue("back"), "Nothing was changed. Sign in, and then try again.")
		default:
			d.askForToken(w, r, r.URL.RequestURI(), "")
		}
	})
}

func (d *dashboard) askForToken(w http.ResponseWriter, r *http.Request, back, problem string) {
	w.Header().Set("WWW-Authenticate", "Bearer")
	d.render(w, r, http.StatusUnauthorized, frame{view: view{
		template: loginTemplate, Title: "Sign in", Data: struct{ Back, Problem string }{back, problem},
	}})
}

func (d *dashboard) login(w http.ResponseWriter, r *http.Request) {
	if err := parseForm(r); err != nil {
		d.refuse(w, r, err)
		return
	}
	token := strings.TrimSpace(r.PostForm.Get("token"))
	if !d.Tokens.Allows(token, auth.Read) {
		d.askForToken(w, r, r.PostForm.Get("back"), "This node has no such token with the read or admin scope.")
		return
	}
	http.SetCookie(w, cookie(r, tokenCookie, url.QueryEscape(token), loginSeconds))
	goBack(w, r)
}

func (d *dashboard) logout(w http.ResponseWriter, r *http.Request) {
	http.SetCookie(w, cookie(r, tokenCookie, "", -1))
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

// goBack redirects to the page that the form names, if that is one of this site's.
func goBack(w http.ResponseWriter, r *http.Request) {
	back := r.PostForm.Get("back")
	if _, err := url.ParseRequestURI(back); err != nil || back[0] != '/' || strings.HasPrefix(back, "//") || strings.Contains(back, `\`) {
		back = "/"
	}
	http.Redirect(w, r, back, http.StatusSeeOther)
}
