package dashboard

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

//go:embed pages assets
var files embed.FS

// layout parses a page's template, which defines "content", into the frame that all share.
func layout(name string) *template.Template {
	return template.Must(template.New("frame.html").Funcs(functions).ParseFS(files, "pages/frame.html", "pages/parts.html", "pages/"+name))
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}

// A view is what a page's handler has to show, or where it sends the browser instead.
type view struct {
	template *template.Template
	redirect string

	Title string
	// Section is the path of the navigation's entry that the page belongs to.
	Section string
	// Data is whatever the template expects.
	Data any
}

// A frame is the data of the whole document.
type frame struct {
	view
	Version, Notice, URL    string
	CanRead, CanAct, Tokens bool
	// Live has the browser refresh the page.
	Live bool
	// Now is by the database's clock.
	Now time.Time
}

// At pairs t with the present, for the template "when".
func (f frame) At(t time.Time) moment { return moment{t, f.Now} }

// Since is how long ago t was.
func (f frame) Since(t time.Time) string { return duration(f.Now.Sub(t)) }

// A refusalError is the request's fault, in words for the operator.
type refusalError struct {
	status  int
	message string
}

func (r refusalError) Error() string { return r.message }

func badRequest(format string, args ...any) error {
	return refusalError{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// look serves a page to those who may read.
func (d *dashboard) look(page func(*http.Request) (view, error)) http.Handler {
	return d.guard(auth.Read, func(w http.ResponseWriter, r *http.Request) {
		if err := parseForm(r); err != nil {
			d.refuse(w, r, err)
			return
		}
		v, err := page(r)
		if v.redirect != "" {
			http.Redirect(w, r, v.redirect, http.StatusSeeOther)
			return
		}
		f := frame{view: v, Live: true}
		if err == nil {
			err = d.Pool.QueryRow(r.Context(), `select now()`).Scan(&f.Now)
		}
		if err != nil {
			d.refuse(w, r, err)
			return
		}
		f.Notice = takeNotice(w, r)
		d.render(w, r, http.StatusOK, f)
	})
}

// parseForm fills r.Form, and refuses text that PostgreSQL would.
func parseForm(r *http.Request) error {
	if err := r.ParseForm(); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return refusalError{http.StatusRequestEntityTooLarge, fmt.Sprintf("The form is over %d KiB. Send less at a time.", maxFormBytes>>10)}
		}
		return badRequest("The address or the form is not properly encoded. Start again from the overview.")
	}
	for name, values := range r.Form {
		for _, value := range values {
			if !utf8.ValidString(value) || strings.ContainsRune(value, 0) {
				return badRequest("The field %.40q has a NUL or bytes that are not UTF-8. Type it again.", name)
			}
		}
	}
	return nil
}

var errorTemplate = layout("error.html")

// refuse shows err if it is the request's fault, and otherwise logs it.
func (d *dashboard) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refused, ok := errors.AsType[refusalError](err)
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok:
	case errors.Is(err, jobs.ErrNotFound):
		refused = refusalError{http.StatusNotFound, "There is no such job. It was never committed, or it ended and retention has removed it."}
	case errors.Is(err, schedule.ErrNotFound):
		refused = refusalError{http.StatusNotFound, err.Error()}
	case errors.Is(err, schedule.ErrOverlap):
		refused = refusalError{http.StatusConflict, err.Error()}
	case errors.Is(err, schedule.ErrCursor), errors.Is(err, schedule.ErrInvalid), errors.Is(err, jobs.ErrInvalid):
		refused = refusalError{http.StatusBadRequest, err.Error()}
	case pgErr != nil && strings.HasPrefix(pgErr.Code, "22"): // bad data
		refused = refusalError{http.StatusBadRequest, pgErr.Message}
	default:
		d.Logger.WarnContext(r.Context(), "the dashboard got no answer from the database", "path", r.URL.Path, "error", err)
		refused = refusalError{http.StatusServiceUnavailable, "The database gave no answer. This node's log has the cause."}
	}
	d.render(w, r, refused.status, frame{
		view: view{template: errorTemplate, Title: http.StatusText(refused.status), Data: refused.message},
		Live: r.Method == http.MethodGet && refused.status == http.StatusServiceUnavailable,
	})
}

func (d *dashboard) render(w http.ResponseWriter, r *http.Request, status int, f frame) {
	f.Version, f.URL, f.Tokens = d.Version, r.URL.RequestURI(), !d.Tokens.Open()
	f.CanRead, f.CanAct = d.allows(r, auth.Read), d.allows(r, auth.Admin)
	var page bytes.Buffer
	if err := f.template.Execute(&page, f); err != nil {
		d.Logger.ErrorContext(r.Context(), "a dashboard page does not render", "path", r.URL.Path, "error", err)
		http.Error(w, "The page does not render. This node's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // The browser has gone.
}

const noticeCookie = "sluice_notice"

// leaveNotice has the next page that the operator opens say what an action did.
func leaveNotice(w http.ResponseWriter, r *http.Request, notice string) {
	http.SetCookie(w, cookie(r, noticeCookie, url.QueryEscape(notice), 60))
}

func takeNotice(w http.ResponseWriter, r *http.Request) string {
	c, err := r.Cookie(noticeCookie)
	if err != nil || r.Header.Get("Sluice-Refresh") != "" {
		return ""
	}
	http.SetCookie(w, cookie(r, noticeCookie, "", -1))
	notice, _ := url.QueryUnescape(c.Value) // A damaged notice is none.
	return notice
}
