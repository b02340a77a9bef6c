package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sift"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

const pageSize = 50

var searchStates = []string{
	"unfinished", "in_progress", "overdue", "not_due", "queued", "held", "running", "awaiting", "succeeded", "faulted", "cancelled",
}

// A search is as it was typed. Its times are read anew each time that it runs, since they may count back from now.
type search struct {
	inspect.Search
	Since, Until, EndedSince, Parent string
	// Before is the cursor: only jobs with a lower id.
	Before int64
}

// fields pairs each text of a search with its name in an address.
func (s *search) fields() map[string]*string {
	return map[string]*string{
		"text": &s.Text, "state": &s.State, "cause": &s.Cause, "error": &s.Error, "capability": &s.Capability, "tenant": &s.Tenant,
		"worker": &s.Worker, "schedule": &s.Schedule, "group": &s.Group, "key": &s.Key, "tag": &s.Tag, "parent_id": &s.Parent,
		"since": &s.Since, "until": &s.Until, "ended_since": &s.EndedSince,
	}
}

func field(r *http.Request, name string) string { return strings.TrimSpace(r.Form.Get(name)) }

func parseSearch(r *http.Request) (s search, err error) {
	for name, value := range s.fields() {
		*value = field(r, name)
	}
	if s.State = strings.ToLower(s.State); s.State != "" && !slices.Contains(searchStates, s.State) {
		return s, badRequest("The state is %.40q. Use one of: %s.", s.State, strings.Join(searchStates, ", "))
	}
	if before := field(r, "before"); before != "" {
		if s.Before, err = parseID(before); err != nil {
			return s, err
		}
	}
	if length := utf8.RuneCountInString(s.Text); length > sift.LongestText {
		return s, badRequest("The text has %d characters. Search for at most %d of them.", length, sift.LongestText)
	}
	if s.Tag != "" && !strings.Contains(s.Tag, ":") {
		return s, badRequest("The tag %.60q has no colon. Write it like customer:c-17.", s.Tag)
	}
	_, err = s.at(time.Now())
	return s, err
}

// at returns what the search means at a moment.
func (s search) at(now time.Time) (inspect.Search, error) {
	meant := s.Search
	for _, bound := range []struct {
		name, text string
		time       *time.Time
	}{{"Since", s.Since, &meant.Since}, {"Until", s.Until, &meant.Until}, {"Ended since", s.EndedSince, &meant.EndedSince}} {
		var err error
		if *bound.time, err = inspect.ParseTime(bound.text, now); err != nil {
			return meant, badRequest("%s: %v.", bound.name, err)
		}
	}
	if s.Parent != "" {
		var err error
		if meant.ParentID, err = parseID(strings.TrimPrefix(s.Parent, "#")); err != nil {
			return meant, err
		}
	}
	if inspect.IsDate(s.Until) {
		meant.Until = meant.Until.AddDate(0, 0, 1)
	}
	if !meant.Until.IsZero() && meant.Since.After(meant.Until) {
		return meant, badRequest("Since is later than Until, so nothing can match. Swap them.")
	}
	return meant, nil
}

func (s search) finder(ctx context.Context, tx pgx.Tx, now time.Time) (inspect.Finder, error) {
	meant, err := s.at(now)
	if err != nil {
		return inspect.Finder{}, err
	}
	return inspect.NewFinder(ctx, tx, meant)
}

// Replayable reports whether it may match faulted jobs, and picks among them.
func (s search) Replayable() bool {
	state := jobs.State(s.State)
	s.State, s.Before = "", 0
	return (state == "" || state == jobs.Faulted) && s != search{}
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil || id < 1 {
		return 0, badRequest("%.40q is not a job's id. An id is a whole number from 1 up.", text)
	}
	return id, nil
}

// Link returns the address of the same search at another cursor.
func (s search) Link(path, before string) string {
	pairs := []string{"before", before}
	for name, value := range s.fields() {
		pairs = append(pairs, name, *value)
	}
	return link(path, pairs...)
}

func searchLink(s inspect.Search) string { return search{Search: s}.Link("/jobs", "") }

// A search reads a stretch of jobs at a time, and sizes the next so that it takes about stretchTime.
const (
	stretchTime  = 200 * time.Millisecond
	firstStretch = 2000
	leastStretch = 100
	mostStretch  = 100_000
	// pageBudget is how many jobs a page tries before it leaves the rest to the next.
	pageBudget = 500_000
)

// results are those of a search so far.
type results struct {
	Jobs []inspect.Summary
	// Older is the cursor of the next page, if there is one.
	Older string
	// Reached is the lowest id that has been looked at.
	Reached int64

	finder inspect.Finder
	// size is that of the next stretch, and tried counts those so far.
	size, tried int
}

// Faulted counts the faulted among its jobs.
func (r results) Faulted() (n int64) {
	for _, job := range r.Jobs {
		n += int64(rank(job.State == jobs.Faulted))
	}
	return n
}

// A listing is the data of the templates that show what a search has found.
type listing struct {
	Page    frame
	Search  search
	Results figure[results]
}

// List pairs a search and its results with the page.
func (f frame) List(s search, r figure[results]) listing { return listing{f, s, r} }

// Shown is when the results were read.
func (l listing) Shown() moment { return l.Page.At(l.Page.Now.Add(-l.Results.Age)) }

// readStretch takes a search on by one stretch.
func readStretch(ctx context.Context, tx pgx.Tx, s search, r results) (_ results, more bool, err error) {
	if r.size == 0 {
		now, err := inspect.Now(ctx, tx)
		if err != nil {
			return r, false, err
		}
		r.Reached, r.size = cmp.Or(s.Before, math.MaxInt64), firstStretch
		if r.finder, err = s.finder(ctx, tx, now); err != nil {
			return r, false, err
		}
	}
	began := time.Now()
	hits, next, err := r.finder.Find(ctx, tx, r.Reached, pageSize+1-len(r.Jobs), r.size)
	r.Jobs, r.Reached, r.tried = slices.Concat(r.Jobs, hits), next, r.tried+r.size
	r.size = min(max(int(int64(r.size)*int64(stretchTime)/int64(time.Since(began)+1)), leastStretch), 4*r.size, mostStretch)
	if len(r.Jobs) > pageSize {
		r.Jobs, r.Older = r.Jobs[:pageSize], strconv.FormatInt(r.Jobs[pageSize-1].ID, 10)
	}
	if r.Older == "" && r.Reached > 0 && r.tried >= pageBudget {
		r.Older = strconv.FormatInt(r.Reached, 10)
	}
	return r, r.Older == "" && r.Reached > 0, err
}

// offers are what a text names outright, which needs no search.
type offers struct {
	Jobs      []inspect.Summary
	Schedules []schedule.Status
}

func (d *dashboard) offersFor(ctx context.Context, text string) (o offers, err error) {
	id, _ := parseID(strings.TrimPrefix(text, "#")) // Zero is no job's.
	if o.Jobs, err = inspect.Named(ctx, d.Pool, id, text, maxAlerts); err != nil {
		return o, err
	}
	page, err := d.schedules.List(ctx, schedule.Filter{NamePart: text, Limit: maxAlerts})
	o.Schedules = page.Schedules
	return o, err
}

var searchTemplate = layout("jobs.html")

type searchDetail struct {
	Search  search
	States  []string
	Offers  offers
	Results figure[results]
	// Problem says what is wrong with the search, which is then not run.
	Problem string
}

func (d *dashboard) searchPage(r *http.Request) (view, error) {
	s, err := parseSearch(r)
	detail := searchDetail{Search: s, States: searchStates}
	v := view{template: searchTemplate, Title: "Jobs", Section: "/jobs", Data: &detail}
	if err != nil {
		v.status, detail.Problem = http.StatusBadRequest, err.Error()
		return v, nil
	}
	found := d.searches.request(s)
	if s.Text != "" && s == (search{Search: inspect.Search{Text: s.Text}}) {
		detail.Offers, err = d.offersFor(r.Context(), s.Text)
	}
	detail.Results = found()
	return v, err
}

// find opens the one job or schedule that the search box names by its id or name, and otherwise searches.
func (d *dashboard) find(r *http.Request) (view, error) {
	text := field(r, "q")
	o, err := d.offersFor(r.Context(), text)
	switch {
	case err != nil:
		return view{}, err
	case len(o.Jobs) > 0 && text == fmt.Sprint("#", o.Jobs[0].ID):
		return view{redirect: jobPath(o.Jobs[0].ID)}, nil
	case len(o.Jobs) == 1 && text == fmt.Sprint(o.Jobs[0].ID):
		// The number may as well be in an input, so the job's page offers to look.
		return view{redirect: link(jobPath(o.Jobs[0].ID), "found", text)}, nil
	case len(o.Jobs) == 0 && len(o.Schedules) > 0 && strings.EqualFold(text, o.Schedules[0].Name):
		return view{redirect: link("/schedules", "name", text)}, nil
	default:
		return view{redirect: link("/jobs", "text", text)}, nil
	}
}

func jobPath(id int64) string { return "/jobs/" + strconv.FormatInt(id, 10) }
