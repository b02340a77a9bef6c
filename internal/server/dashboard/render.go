package dashboard

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

//go:embed pages assets
var files embed.FS

// layout returns a page's template, which defines "content", in the frame that all share. It is parsed when first shown.
func layout(names ...string) func() *template.Template {
	paths := []string{"pages/frame.html", "pages/parts.html"}
	for _, name := range names {
		paths = append(paths, "pages/"+name)
	}
	return sync.OnceValue(func() *template.Template {
		return template.Must(template.New("frame.html").Funcs(functions).ParseFS(files, paths...))
	})
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, files, "assets/"+r.PathValue("name"))
}

// A view is what a page's handler has to show, or where it sends the browser instead.
type view struct {
	template func() *template.Template
	redirect string
	// status is 200 unless it is set.
	status int
	// still keeps a page that may be very large from refreshing.
	still bool

	Title string
	// Section is the path of the navigation's entry that the page belongs to.
	Section string
	// Uncounted says that the counts lack some jobs from before an upgrade.
	Uncounted bool
	// Data is whatever the template expects.
	Data any
}

// A frame is the data of the whole document.
type frame struct {
	view
	// Base comes before each path in a link or a form. URL is the page's own, without it.
	Base, URL string
	// Once is a random field for the page's forms, by which a repeat is known.
	Once, Version           string
	Notice                  notice
	CanRead, CanAct, Tokens bool
	// Live has the browser refresh the page.
	Live bool
	// Now is by the database's clock.
	Now time.Time
}

// At pairs t with the present, for the template "when".
func (f frame) At(t time.Time) moment { return moment{t, f.Now} }

// A workerRow is the data of the templates that show a worker.
type workerRow struct {
	inspect.Worker
	Page frame
}

// Row pairs w with the page.
func (f frame) Row(w inspect.Worker) workerRow { return workerRow{w, f} }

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
			d.redirect(w, r, v.redirect)
			return
		}
		f := frame{view: v, Live: !v.still}
		if err == nil {
			f.Now, err = inspect.Now(r.Context(), d.Pool)
		}
		if err != nil {
			d.refuse(w, r, err)
			return
		}
		f.Notice, f.Once = d.takeNotice(w, r), rand.Text()
		d.render(w, r, cmp.Or(v.status, http.StatusOK), f)
	})
}

// redirect sends the browser to one of the dashboard's own paths.
func (d *dashboard) redirect(w http.ResponseWriter, r *http.Request, path string) {
	http.Redirect(w, r, d.BasePath+path, http.StatusSeeOther)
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

// refusal words err if it is the request's fault, and otherwise logs it.
func (d *dashboard) refusal(r *http.Request, err error) refusalError {
	refused, ok := errors.AsType[refusalError](err)
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	switch {
	case ok:
	case errors.Is(err, jobs.ErrNotFound):
		refused = refusalError{http.StatusNotFound, "There is no such job. It was never committed, or it ended and retention has removed it."}
	case errors.Is(err, locks.ErrBusy):
		refused = refusalError{http.StatusConflict, "Nothing was changed, since " + err.Error() + "."}
	case errors.Is(err, schedule.ErrCursor), errors.Is(err, schedule.ErrInvalid), errors.Is(err, jobs.ErrInvalid):
		refused = refusalError{http.StatusBadRequest, err.Error()}
	case pgErr != nil && sqlstate.BadData(err):
		refused = refusalError{http.StatusBadRequest, pgErr.Message}
	default:
		d.Logger.WarnContext(r.Context(), "the dashboard got no answer from the database", "path", r.URL.Path, "error", err)
		refused = refusalError{http.StatusServiceUnavailable, "The database gave no answer. This node's log has the cause."}
	}
	return refused
}

// refuse answers with a page that has nothing but err.
func (d *dashboard) refuse(w http.ResponseWriter, r *http.Request, err error) {
	refused := d.refusal(r, err)
	d.render(w, r, refused.status, frame{
		view: view{template: errorTemplate, Title: http.StatusText(refused.status), Data: refused.message},
		Live: r.Method == http.MethodGet && refused.status == http.StatusServiceUnavailable,
	})
}

func (d *dashboard) render(w http.ResponseWriter, r *http.Request, status int, f frame) {
	f.Base, f.Version, f.URL, f.Tokens = d.BasePath, d.Version, r.URL.RequestURI(), visitorOf(r).signedIn
	f.CanRead, f.CanAct = d.allows(r, auth.Read), d.allows(r, auth.Admin)
	var page bytes.Buffer
	if err := f.template().Execute(&page, f); err != nil {
		d.Logger.ErrorContext(r.Context(), "a dashboard page does not render", "path", r.URL.Path, "error", err)
		http.Error(w, "The page does not render. This node's log has the cause.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // The browser has gone.
}
