package dashboard

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/inspect"
)

// A limitChoice is all limits, one limit, or one key. The empty text is a key too, so HasKey says whether one is meant.
type limitChoice struct {
	Name, Key string
	HasKey    bool
}

// limitChoiceOf trims only what was typed. Links and actions say "exact", and have the key as it is.
func limitChoiceOf(r *http.Request) limitChoice {
	if r.Form.Has("exact") {
		return limitChoice{r.Form.Get("name"), r.Form.Get("key"), r.Form.Has("key")}
	}
	key := field(r, "key")
	return limitChoice{field(r, "name"), key, key != ""}
}

func limitLink(name string) string { return link("/limits", "name", name, "exact", "1") }

func keyLink(name, key string) string { return limitLink(name) + "&key=" + url.QueryEscape(key) }

func (c limitChoice) key() *string {
	if !c.HasKey {
		return nil
	}
	return &c.Key
}

func (c limitChoice) String() string {
	if c.HasKey {
		return fmt.Sprintf("“%s” for the key “%s”", clip(200, c.Name), clip(200, c.Key))
	}
	return fmt.Sprintf("“%s” for each key", clip(200, c.Name))
}

type limitList struct {
	Choice limitChoice
	// Chosen is how the chosen limit or key stands. It is nil without a name.
	Chosen   *inspect.Limit
	Settings []inspect.Limit
	Keys     figure[[]inspect.Limit]
}

// Removable says that the setting of what is chosen was made at run time, and for just that.
func (l limitList) Removable() bool {
	return l.Chosen.Own || !l.Choice.HasKey && l.Chosen.Source == "set"
}

// Cut says that a table may lack rows.
func (l limitList) Cut() bool { return max(len(l.Settings), len(l.Keys.Value)) == maxRows }

func readFullest(ctx context.Context, tx pgx.Tx, c limitChoice) ([]inspect.Limit, error) {
	return inspect.Limits(ctx, tx, inspect.LimitFilter{Name: c.Name, Key: c.key()}, maxRows)
}

var limitsTemplate = layout("limits.html")

func (d *dashboard) limitsPage(r *http.Request) (v view, err error) {
	list := limitList{Choice: limitChoiceOf(r)}
	fullest := d.fullest.request(list.Choice)
	if list.Choice.Name != "" {
		list.Chosen = new(inspect.Limit)
		*list.Chosen, err = inspect.LimitOf(r.Context(), d.Pool, list.Choice.Name, list.Choice.key())
	} else if !list.Choice.HasKey {
		list.Settings, err = inspect.LimitSettings(r.Context(), d.Pool, maxRows)
	}
	list.Keys = fullest()
	return view{template: limitsTemplate, Title: "Limits", Section: "/limits", Data: list}, err
}

// changeLimit calls a SQL function with the form's name and key, and then args.
func (d *dashboard) changeLimit(r *http.Request, done, sql string, args ...any) (string, error) {
	c := limitChoiceOf(r)
	_, err := write(r.Context(), d, func(tx pgx.Tx) (struct{}, error) {
		_, err := tx.Exec(r.Context(), sql, append([]any{c.Name, c.key()}, args...)...)
		return struct{}{}, err
	})
	return fmt.Sprintf(done, c), err
}

func (d *dashboard) setLimit(r *http.Request) (string, error) {
	concurrency, rate := field(r, "concurrency"), field(r, "rate")
	if concurrency == "" && rate == "" {
		return "", badRequest("Give a concurrency, a rate or both. To take a setting away, use Remove.")
	}
	// A concurrency of 0 is no bound, which is the opposite of what someone who types it may want.
	if n, err := strconv.ParseInt(concurrency, 10, 32); concurrency != "" && (err != nil || n < 1) {
		return "", badRequest("The concurrency is %.40q. Give a whole number from 1, or leave it empty for none. To start nothing, use Pause.", concurrency)
	}
	return d.changeLimit(r, "Set %s.", `select sluice.set_limit($1, $2, nullif($3::text, '')::integer, nullif($4::text, ''))`, concurrency, rate)
}

func (d *dashboard) removeLimit(r *http.Request) (string, error) {
	return d.changeLimit(r, "Removed any setting of %s.", `select sluice.set_limit($1, $2)`)
}

func (d *dashboard) pauseLimit(r *http.Request) (string, error) {
	span, err := time.ParseDuration(strings.ReplaceAll(strings.ToLower(field(r, "for")), " ", ""))
	if err != nil || span <= 0 {
		return "", badRequest("The pause is %.40q. Say how long, like 90s, 15m or 48h.", field(r, "for"))
	}
	return d.changeLimit(r, "Paused %s. Attempts under way go on.", `select sluice.pause_limit($1, $2, now() + make_interval(secs => $3))`, span.Seconds())
}

func (d *dashboard) resumeLimit(r *http.Request) (string, error) {
	return d.changeLimit(r, "Resumed %s.", `select sluice.pause_limit($1, $2, null)`)
}
