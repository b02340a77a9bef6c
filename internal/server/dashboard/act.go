package dashboard

import (
	"context"
	"crypto/sha256"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/server/auth"
)

// An action changes something, and says what truly came of it.
type action func(*http.Request) (notice string, err error)

// act carries out an admin's action, and returns to the page that asked with a notice of what it did, or why it did not.
func (d *dashboard) act(do action) http.Handler {
	return d.guard(auth.Admin, func(w http.ResponseWriter, r *http.Request) {
		if err := parseForm(r); err != nil {
			d.refuse(w, r, err)
			return
		}
		// A browser drops its first request at a second click, and that one's result is still wanted.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), requestTimeout)
		defer cancel()
		text, err := d.once(r.WithContext(ctx), do)
		d.reader.changes.Add(1)
		switch {
		case err == nil:
			d.Logger.InfoContext(ctx, "an operator acted in the dashboard", "path", r.URL.Path, "result", text, "by", visitorOf(r).Name, "from", r.RemoteAddr)
			d.leaveNotice(w, r, notice{Text: text})
		case r.PostForm.Has("back"):
			d.leaveNotice(w, r, notice{Text: d.refusal(r, err).message, Refused: true})
		default:
			d.refuse(w, r, err)
			return
		}
		d.goBack(w, r)
	})
}

// write makes a change that an application's open transaction may be in the way of.
func write[T any](ctx context.Context, d *dashboard, do func(pgx.Tx) (T, error)) (answer T, err error) {
	err = d.writes.Run(ctx, locks.Patience, func(tx pgx.Tx) (err error) {
		answer, err = do(tx)
		return err
	})
	return answer, err
}

const claimFormSQL = `
	with forgotten as (
		delete from sluice.dashboard_action a
		where a.digest = any(array(select o.digest from sluice.dashboard_action o where o.at < now() - interval '1 day' limit 100 for update skip locked)))
	insert into sluice.dashboard_action (digest) values ($1) on conflict do nothing`

// once acts on a form only the first time that it comes, to whichever node. Each page that is
// rendered gives its forms a random field, so the same form from a later page is another.
func (d *dashboard) once(r *http.Request, do action) (string, error) {
	if r.PostForm.Get("once") == "" {
		return do(r)
	}
	ctx := r.Context()
	sum := sha256.Sum256([]byte(r.URL.Path + "?" + r.PostForm.Encode()))
	digest := sum[:]
	claimed, err := write(ctx, d, func(tx pgx.Tx) (bool, error) {
		tag, err := tx.Exec(ctx, claimFormSQL, digest)
		return tag.RowsAffected() == 1, err
	})
	if err != nil {
		return "", err
	} else if !claimed {
		return d.firstNotice(ctx, digest)
	}
	text, err := do(r)
	// Should either fail, a repeat is told that the result is unknown.
	if err != nil {
		_, _ = connect.To(d.Writes).Exec(ctx, `delete from sluice.dashboard_action where digest = $1`, digest)
	} else {
		_, _ = connect.To(d.Writes).Exec(ctx, `update sluice.dashboard_action set notice = $2 where digest = $1`, digest, text)
	}
	return text, err
}

// firstNotice waits for the result of the request that claimed a form.
func (d *dashboard) firstNotice(ctx context.Context, digest []byte) (string, error) {
	for deadline := time.Now().Add(replayFor + locks.Patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var text *string
		err := connect.To(d.Writes).QueryRow(ctx, `select notice from sluice.dashboard_action where digest = $1`, digest).Scan(&text)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			return "", refusalError{http.StatusConflict, "The form was sent twice, and the first was refused. Try once more to see why."}
		case err != nil:
			return "", err
		case text != nil:
			return *text + " The form was sent twice, and acted on once.", nil
		}
	}
	return "", refusalError{http.StatusConflict, "The form was sent before, and what came of that is not known. Look before you try again."}
}

// A notice tells the operator what came of an action.
type notice struct {
	Text    string
	Refused bool
}

// A phrase is a piece of a notice. Job is the id that it names, if it names one.
type phrase struct{ Text, Job string }

var jobMention = regexp.MustCompile(`\b[Jj]ob (\d+)`)

// Phrases splits the text, so that each job in it can be a link.
func (n notice) Phrases() (phrases []phrase) {
	from := 0
	for _, at := range jobMention.FindAllStringSubmatchIndex(n.Text, -1) {
		phrases = append(phrases, phrase{Text: n.Text[from:at[0]]}, phrase{n.Text[at[0]:at[1]], n.Text[at[2]:at[3]]})
		from = at[1]
	}
	return append(phrases, phrase{Text: n.Text[from:]})
}

const (
	noticeCookie = "sluice_notice"
	refusedMark  = "!"
)

// leaveNotice has the next page that the operator opens show n.
func (d *dashboard) leaveNotice(w http.ResponseWriter, r *http.Request, n notice) {
	value := url.QueryEscape(clip(900, n.Text))
	if n.Refused {
		value = refusedMark + value
	}
	d.setCookie(w, r, noticeCookie, value, 60)
}

func (d *dashboard) takeNotice(w http.ResponseWriter, r *http.Request) notice {
	c, err := r.Cookie(noticeCookie)
	if err != nil || r.Header.Get("Sluice-Refresh") != "" {
		return notice{}
	}
	d.setCookie(w, r, noticeCookie, "", -1)
	value, refused := strings.CutPrefix(c.Value, refusedMark)
	text, _ := url.QueryUnescape(value) // A damaged notice is none.
	return notice{text, refused}
}
