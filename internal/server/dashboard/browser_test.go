//go:build peers

package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
)

// A browser is a headless Chromium in front of a site that reaches its database through PgBouncer.
type browser struct {
	*site
	ctx    context.Context
	server *httptest.Server
}

func newBrowser(t *testing.T, tokens ...auth.Token) *browser {
	t.Helper()
	s := siteOn(t, unprepared(t, pgtest.Pooler(t, pgtest.URL(t))), tokens...)
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)

	options := []chromedp.ExecAllocatorOption{chromedp.WindowSize(1280, 900), chromedp.WSURLReadTimeout(time.Minute)}
	for _, flag := range []string{"headless", "disable-gpu", "disable-quic", "no-first-run",
		"disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return &browser{s, ctx, server}
}

func (b *browser) run(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) open(path string)  { b.t.Helper(); b.run(chromedp.Navigate(b.server.URL + path)) }
func (b *browser) press(keys string) { b.t.Helper(); b.run(chromedp.KeyEvent(keys)) }

func (b *browser) script(statements string) {
	b.t.Helper()
	if _, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("{"+statements+"}; true")); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a condition in JavaScript to hold. An error, as in the midst of a navigation, counts as not yet.
func (b *browser) until(condition string) {
	b.t.Helper()
	pgtest.Eventually(b.t, condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return holds
	})
}

func (b *browser) reads(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}

func TestBrowserSignsInFindsAndReplaysByKeyboardAlone(t *testing.T) {
	b := newBrowser(t, tokens...)
	b.fault(3, "read-invoice", "policy: no")
	b.open("/waiting")
	b.until(`document.activeElement.id === "token"`)
	b.press(adminToken + kb.Enter)
	b.reads("Nothing is waiting")
	b.until(`document.cookie === ""`)

	b.press(kb.Tab)
	b.until(`document.activeElement.className === "skip"`)
	// KeyEvent would type the slash even though the page prevents that, which no keyboard does.
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: input.DispatchKeyEventTypeKeyDown, Key: "/", Text: "/"}); err != nil {
		t.Fatal(err)
	}
	b.press("2" + kb.Enter)
	b.reads("the policy is to fault")

	b.press("gf")
	b.reads("Replay selected")
	b.script(`document.querySelector("#picked button").focus()`)
	b.press(kb.Tab + " ")
	b.until(`document.querySelectorAll("[name=id]:checked").length === 3`)
	b.script(`window.confirm = () => true; document.querySelector("#picked button").focus()`)
	b.press(kb.Enter)
	b.reads("Replayed 3 jobs.")
	b.until(`!document.querySelector(":checked")`)
	b.reads("No job is faulted.")

	b.open("/jobs/1")
	b.script(`window.confirm = (question) => { window.asked = question; return false }; document.querySelector("[data-key=cancel] button").focus()`)
	b.press(kb.Enter)
	b.until(`window.asked === "Cancel job 1?"`)
	b.script(`window.confirm = () => true`)
	b.press(kb.Enter)
	b.reads("Cancelled job 1.")

	b.script(`window.confirm = (question) => { window.asked = question; return false }; document.querySelector("[data-key=replay] button").click()`)
	b.until(`window.asked === "Replay job 1? No step or checkpoint is kept, so all of the work runs."`)

	// The session ends between two refreshes.
	b.script(`document.getElementById("pulse").click(); window.confirm = () => true;
		fetch("/logout", {method: "POST"}).then(() => document.querySelector("[data-key=replay] button").click())`)
	b.reads("Nothing was changed, since your session has ended.")
	b.until(`document.activeElement.id === "token"`)
	b.press(adminToken + kb.Enter)
	b.reads("It was cancelled")

	b.script(`document.querySelector("[action='/logout'] button").focus()`)
	b.press(kb.Enter)
	b.until(`document.getElementById("token")`)
}

func TestBrowserRefreshKeepsFocusTypedTextAndSelections(t *testing.T) {
	b := newBrowser(t)
	b.fault(1, "first", "policy: no")
	b.open("/jobs")
	b.reads("first")
	b.script(`document.querySelector("[name=tenant]").focus()`)
	b.press("half-typ")
	b.enqueue(jobs.Request{Capability: "second"})
	b.reads("second")
	b.until(`document.activeElement.name === "tenant" && document.activeElement.value === "half-typ"`)

	b.script(`document.querySelector("[href='/jobs/1']").focus()`)
	b.enqueue(jobs.Request{Capability: "third"})
	b.reads("third")
	b.until(`document.activeElement.pathname === "/jobs/1" && document.querySelectorAll("tbody tr").length === 3`)

	b.script(`getSelection().selectAllChildren(document.querySelector("td .name"))`)
	b.reads("Held for your selection")
	b.until(`getSelection().toString() === "third"`)

	b.open("/faulted")
	b.reads("Replay selected")
	b.script(`document.querySelector("[name=id]").click()`)
	b.fault(pageSize, "newer", "policy: no")
	b.reads("Held for your selection")
	b.until(`document.querySelector("[name=id]:checked").value === "1"`)
	b.script(`document.querySelector("[name=id]").click()`)
	b.reads("newer")

	b.server.Close()
	b.reads("Stale: no answer from the node")
}

func TestBrowserShowsUsersMarkupAsTextInBothThemes(t *testing.T) {
	b := newBrowser(t)
	for _, path := range b.fillWithMarkup() {
		b.open(path)
		b.reads(markup)
		b.until(`!document.querySelector("main img") && document.documentElement.scrollWidth <= innerWidth`)
		// Names often differ only at their ends, so none may be cut there.
		b.until(`[...document.querySelectorAll("tbody :is(th, .name)")].every((name) => name.scrollWidth <= name.clientWidth)`)
	}

	const background = `getComputedStyle(document.body).backgroundColor`
	b.script(`sessionStorage.before = ` + background + `; document.getElementById("theme").click()`)
	b.open("/")
	b.until(`[sessionStorage.before, ` + background + `].sort().join() === "rgb(13, 18, 24),rgb(244, 246, 248)"`)
}

func TestBrowserActsInPlaceAndOnce(t *testing.T) {
	b := newBrowser(t)
	b.exec(`select sluice.schedule('s' || n, 'c', every => '1 day', overlap => case when n = 47 then 'skip' else 'allow' end) from generate_series(11, 55) n`)
	b.open("/schedules")
	const (
		row     = `document.querySelector("[data-key='default s46']")`
		inView  = `.getBoundingClientRect().bottom <= innerHeight`
		inPlace = `scrollY > 1000 && ` + row + inView + ` && document.querySelector(".notice")` + inView
	)
	b.script(`window.confirm = () => true; ` + row + `.scrollIntoView({block: "center"}); ` + row + `.querySelector("[formaction]").click()`)
	b.reads("Paused schedule “s46”.")
	b.until(inPlace + ` && ` + row + `.innerText.includes("Resume")`)

	b.script(`const fire = ` + row + `.querySelector("button"); fire.click(); fire.click()`)
	b.reads("Fired “s46” as job 1.")
	b.script(row + `.querySelector("button").dispatchEvent(new MouseEvent("click", {detail: 2, bubbles: true, cancelable: true}))`)
	b.until(`!document.querySelector("[aria-busy]")`)
	if n := b.count(`select count(*) from sluice.jobs`); n != 1 {
		t.Errorf("a double click made %d jobs", n)
	}

	b.exec(`select sluice.fire_schedule('s47')`)
	b.script(row + `.nextElementSibling.querySelector("button").click()`)
	b.until(inPlace + ` && document.querySelector(".notice.bad").innerText.includes("“s47” was not fired")`)
}

func TestBrowserHoldsAFormStillAndAsksOfAButtonThatTookAnothersPlace(t *testing.T) {
	b := newBrowser(t)
	const review = jobs.Kind[int, string]("review")
	b.start(nodeWith(review.Worker(func(ctx context.Context, _ int) (string, error) {
		if _, err := job.WaitFor[string](ctx, "legal", 0); err != nil {
			return "", err
		}
		return job.WaitFor[string](ctx, "finance", 0)
	})))
	b.enqueue(review.Request(0))
	b.open("/jobs/1")
	b.until(`(window.form = document.querySelector("[data-key=signal]")).elements.name.value === "legal"`)
	b.script(`form.elements.payload.focus(); window.place = form.getBoundingClientRect().top`)
	b.press(`"half`)
	b.exec(`select sluice.signal(1, 'legal', '"yes"')`)
	b.reads(`waits for the signal "finance"`)
	b.until(`form.elements.name.value === "legal" && Math.abs(form.getBoundingClientRect().top - place) < 1`)
	b.press(`"` + kb.Enter)
	b.reads("Sent job 1 the signal “legal”.")
	b.until(`form.elements.name.value === "finance" && form.elements.payload.value === ""`)

	b.open("/workers")
	b.script(`window.asked = []; window.confirm = (question) => asked.push(question) === 1;
		const form = document.querySelector("#capabilities form");
		setInterval(() => asked.length === 1 && form.innerText === "Resume" && form.querySelector("button").click(), 50);
		form.querySelector("button").click()`)
	b.until(`asked.join(" ") === "Start no more jobs of review, on any node? Resume?"`)
}

func TestBrowserTicksNoOtherJobsAfterBack(t *testing.T) {
	b := newBrowser(t)
	b.fault(4, "first", "policy: no")
	b.shows("/faulted", "Replay selected")
	b.open("/faulted")
	b.script(`for (const id of [4, 3]) document.querySelector("[name=id][value='" + id + "']").click()`)
	b.open("/jobs/4")
	b.fault(2, "second", "policy: no")
	b.shows("/faulted", "6 second")
	b.script(`history.back()`)
	b.reads("Replay selected")
	b.until(`["", "4,3"].includes([...document.querySelectorAll("[name=id]:checked")].map((box) => box.value).join())`)
}

func TestBrowserRecoversItsTitleWhenTheDatabaseReturns(t *testing.T) {
	b := newBrowser(t)
	b.exec(`alter view sluice.nodes rename to away`)
	b.open("/workers")
	b.until(`document.title.startsWith("Service Unavailable")`)
	b.exec(`alter view sluice.away rename to nodes`)
	b.until(`document.title.startsWith("Workers and nodes") && document.querySelector("nav [aria-current]").innerText === "Workers"`)
}

func TestBrowserFollowsALogByAttemptAndLeavesTheReadersPlace(t *testing.T) {
	b := newBrowser(t)
	const chatty = jobs.Kind[int, int]("chatty")
	batches := make(chan []string)
	w := chatty.Worker(func(ctx context.Context, _ int) (int, error) {
		for {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			case lines := <-batches:
				if lines == nil {
					return 0, errors.New("try again")
				}
				for _, line := range lines {
					job.Logger(ctx).Info(line)
				}
			}
		}
	})
	w.Timeout, w.Retry.Delay = time.Hour, time.Millisecond
	b.start(nodeWith(w))
	b.enqueue(chatty.Request(0))
	b.open("/jobs/1")
	batches <- []string{markup}
	batches <- nil
	batches <- append(slices.Repeat([]string{"filler"}, 60), "second")
	b.reads(markup)
	b.until(`/Attempt 1.*img.*Attempt 2.*second/s.test((window.log = document.querySelector("#log .trace")).innerText) && !log.querySelector("img")`)
	b.until(`log.scrollHeight > log.clientHeight && log.querySelector("p:last-child").getBoundingClientRect().bottom <= log.getBoundingClientRect().bottom`)

	b.script(`log.scrollTop = -200; window.line = log.querySelectorAll("p")[40]; window.place = line.getBoundingClientRect().top`)
	// These are well over what a job keeps.
	for range 8 {
		batches <- slices.Repeat([]string{strings.Repeat("long ", 1500)}, 50)
	}
	batches <- []string{"the last"}
	b.reads("dropped in all")
	b.until(`line.isConnected && line.getBoundingClientRect().top === place`)
	b.script(`log.scrollTop = 0`)
	b.reads("the last")
	b.script(`document.querySelector("#log header a").click()`)
	b.until(`/Attempt 1.*second.*lines dropped.*the last/s.test(document.getElementById("part").innerText)`)
}

func TestBrowserSearchesAsPeopleTypeInEachLocale(t *testing.T) {
	b := newBrowser(t)
	for _, locale := range []string{"C", "C.utf8"} {
		pool := unprepared(t, pgtest.InLocale(t, locale))
		if err := migrations.Up(t.Context(), pool); err != nil {
			t.Fatal(err)
		}
		b.site = siteOn(t, pool)
		b.server = httptest.NewServer(b.site)
		t.Cleanup(b.server.Close)
		b.exec(`select sluice.enqueue('c', '{"name": "Müller"}'), sluice.enqueue('c', '{"invoice": 4711}'), sluice.enqueue('c', tenant => 'ärzte');
			update sluice.job set created_at = '2020-01-31 09:30Z' where id = 2`)
		for _, c := range []struct{ field, typed, ids string }{
			{"text", "MÜLLER", "1"}, {"text", `"invoice":4711`, "2"}, {"tenant", "Ärzte", "3"}, {"since", "2020-01-31" + kb.Tab + "2020-01-31", "2"},
		} {
			b.open("/jobs")
			b.script(`document.querySelector("[name=` + c.field + `]").focus()`)
			b.press(c.typed + kb.Enter)
			b.until(`location.search && [...document.querySelectorAll("th.id")].map((id) => id.innerText).join() === "` + c.ids + `"`)
		}
	}
}
