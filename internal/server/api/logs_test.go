package api_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// logOf reads all of a job's log after a line, in pages.
func (s *site) logOf(job, cursor string) (lines []jobs.LogLine) {
	s.t.Helper()
	for {
		page := as[struct {
			Lines []jobs.LogLine
			Next  string
		}](s.do("GET "+job+"/logs?cursor="+cursor, ""))
		if lines, cursor = append(lines, page.Lines...), page.Next; cursor == "" {
			return lines
		}
	}
}

func (s *site) waitForLines(job string, want ...string) {
	s.t.Helper()
	pgtest.Eventually(s.t, fmt.Sprintf("the lines %q", want), func() bool {
		log := s.do("GET "+job+"/logs", "").body
		for _, line := range want {
			if !strings.Contains(log, line) {
				return false
			}
		}
		return true
	})
}

func (s *site) text(sql string, args ...any) (text string) {
	s.t.Helper()
	must(s.t, s.pool.QueryRow(s.t.Context(), sql, args...).Scan(&text))
	return text
}

// wantStartAndEnd checks a log to which the numbers below total were written in order.
func wantStartAndEnd(t *testing.T, lines []jobs.LogLine, total int) {
	t.Helper()
	next, size, gaps := 0, 0, 0
	for _, line := range lines {
		var dropped int
		if n, _ := fmt.Sscanf(line.Message, "[%d lines dropped]", &dropped); n == 1 {
			next, gaps = next+dropped, gaps+1
		} else if size, next = size+max(128, len(line.Message)), next+1; strings.TrimSpace(line.Message) != strconv.Itoa(next-1) {
			t.Fatalf("line %d is %.40q", next-1, line.Message)
		}
	}
	if next != total || gaps != 1 || size < 2<<20-4096 || size > 2<<20+4096 {
		t.Errorf("the log accounts for %d of %d lines, with %d gaps, in %d bytes", next, total, gaps, size)
	}
}

func TestOutsideWorkerLogsPastItsAttemptAndEmitsOnlyWithinIt(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	r := remote{serve(t, api.Config{Pool: s.pool, Secrets: secret.Of([]string{"hunter2-9"})}), next()}
	token := r.header.Get("Sluice-Attempt-Token")
	s.do("GET "+job+"/logs", "").is(200, `{"lines":[]}`)
	s.do("GET /v1/jobs/9/logs", "").is(404)

	r.call("POST /log", `{"lines": [{"level": "WARNING", "message": "a\u0000b\ud800c`+"\xff"+`"}, {"message": "`+token+` hunter2-9"},
		{"dropped": 7}, {"message": "`+strings.Repeat("é", 8185)+`hunter2-9"}]}`).is(200)
	s.do("GET "+job+"/logs", "").is(200, `"level":"warn","message":"a�b�c�"`, `"level":"info","message":"[redacted] [redacted]"`, "[7 lines dropped]", `é[red..."`)
	r.call("POST /log", `{"lines": []}`).is(200)
	r.call("POST /log", `{"lines": [{}, {"level": "loud"}]}`).is(422, "lines[1].level")
	r.call("POST /emit", `{"data": {"n": 9007199254740993, "key": "hunter2-9 `+token+`"}}`).is(200)
	r.call("POST /emit", `{"data": null}`).is(200)
	r.call("POST /emit", `{"data": "`+strings.Repeat("x", 65536)+`"}`).is(422, "the message")
	r.call("POST /emit", `{"data": "\u0000"}`).is(422, "NUL")
	s.do("POST /v1/attempt/log", `{"lines": [{}]}`, bearing("attempt.1.1.1."+strings.Repeat("0", 64))).is(401)

	// A line that commits late keeps its place, and no later one is seen before it.
	tx, err := s.pool.Begin(t.Context())
	must(t, err)
	defer func() { _ = tx.Rollback(t.Context()) }()
	_, err = tx.Exec(t.Context(), `select sluice.log($1, 'slow ' || $1, 'Error'), sluice.emit($1, to_jsonb($1::text))`, token)
	must(t, err)
	if status := s.text(`select sluice.record_log('line', array[$1], '{1}', '{}', '{info}', '{early}', '{}')::text`, token); status != "{busy}" {
		t.Errorf("beside an open transaction, a line is %s", status)
	}
	var posting sync.WaitGroup
	posting.Go(func() { r.call("POST /log", `{"lines": [{"message": "quick"}]}`).is(200) })
	must(t, tx.Commit(t.Context()))
	posting.Wait()
	if lines := s.logOf(job, "4"); len(lines) != 2 || lines[0].Message != "slow [redacted]" || lines[0].Level != "error" || lines[1].Message != "quick" {
		t.Errorf("after the fourth line come %v", lines)
	}

	for _, key := range []string{"a", "a", "a", "b"} {
		posting.Go(func() { r.call("POST /emit", `{"data": 7, "key": "`+key+`"}`).is(200) })
	}
	posting.Wait()
	r.call("POST /emit", `{"data": 7, "key": "a"}`).is(200)
	for _, key := range []string{"a", "a", "b", "a"} {
		r.call("POST /log", `{"lines": [{"message": "keyed"}, {"message": "keyed"}], "key": "`+key+`"}`).is(200)
	}
	if got := s.text(`select count(*)::text from sluice.logs where message = 'keyed'`); got != "4" {
		t.Errorf("two batches of two lines, one of them sent three times, left %s lines", got)
	}

	r.call("POST /result", `{"outcome": "error"}`).is(200)
	r.call("POST /emit", `{"data": "stale"}`).is(409)
	r.call("POST /log", `{"lines": [{"message": "last words"}]}`).is(200)
	s.do("POST "+job+"/cancel", "").is(200)
	pgtest.Eventually(t, "the job to be history", func() bool { return s.text(`select count(*)::text from sluice.history`) == "1" })
	s.text(`select sluice.log($1, 'later')::text`, token)
	s.waitForLines(job, "last words", "later")
	const messages = `{"n": 9007199254740993, "key": "[redacted] [redacted]"} null "[redacted]" 7 7`
	if got := s.text(`select string_agg(data::text, ' ' order by seq) from sluice.log_entry where kind = 'message'`); got != messages {
		t.Errorf("the messages are %s", got)
	}

	s.text(`update sluice.history set finished_at = now() - interval '11 minutes' returning ''`)
	r.call("POST /log", `{"lines": [{}]}`).is(409)
	s.text(`select sluice.erase('default')::text`)
	pgtest.Eventually(t, "the erasure", func() bool { return s.text(`select count(finished_at)::text from sluice.erasures`) == "1" })
	r.call("POST /log", `{"lines": [{}]}`).is(401)
	if n := s.text(`select count(*)::text from sluice.log_entry`); n != "0" {
		t.Errorf("%s entries outlive their job", n)
	}
}

func TestFunctionsAndScriptsLogHoweverTheyEnd(t *testing.T) {
	s := newSite(t)
	const flood = 6000
	hanging, err := script.New(routing.External{BackendName: "sh"}, script.Config{
		Command: []string{"sh", "-c", `printf 'no\0disk %s\r\n' "$API_KEY"; printf 'waiting' >&2; sleep 600`}, Env: map[string]string{"API_KEY": "sk-12345678"},
	})
	must(t, err)
	function := local.Func(func(ctx context.Context, how string) (outcome.Outcome, error) {
		log := job.Logger(ctx)
		switch how {
		case "panic":
			log.With("order", 7).WithGroup("card").Error("refused", "msg", "bad key hunter2-9", slog.Int("level", 2))
			panic("broken")
		case "flood":
			for i := range flood {
				log.Debug(fmt.Sprintf("%-1000d", i))
			}
		case "late":
			<-ctx.Done()
			for range time.Tick(10 * time.Millisecond) {
				if job.Emit(context.WithoutCancel(ctx), 1) != nil {
					break
				}
			}
			log.Warn("too late")
		}
		return outcome.Success{}, job.Emit(ctx, "hunter2-9")
	})
	s.run(sluice.Config{
		Workers: []routing.Worker{
			{Name: "go", Capabilities: []string{"go"}, Function: function},
			{Name: "sh", Capabilities: []string{"sh"}, Function: routing.None{}, Backend: "sh", Timeout: time.Hour},
		},
		Backends: []routing.Backend{hanging}, Secrets: []string{"hunter2-9"},
	})
	flooded := s.enqueue(`{"capability": "go", "input": "flood"}`)
	hung := s.enqueue(`{"capability": "sh"}`)
	panicked := s.enqueue(`{"capability": "go", "input": "panic"}`)
	late := s.enqueue(`{"capability": "go", "input": "late", "timeout": "1s"}`)

	s.do("GET "+flooded+"/wait?timeout=60s", "").is(200, `"state":"succeeded"`)
	wantStartAndEnd(t, s.logOf(flooded, ""), flood)
	if got := s.text(`select data::text from sluice.log_entry where job_id = 1 and kind = 'message'`); got != `"[redacted]"` {
		t.Errorf("the message is %s", got)
	}
	s.waitForLines(hung, `"level":"info","message":"no�disk [redacted]"`, `"level":"warn","message":"waiting"`)
	s.waitForLines(panicked, `"level":"error","message":"refused order=7 card.msg=\"bad key [redacted]\" card.level=2"`)
	s.waitForLines(late, "too late")
}

func TestALogsFirstWriteIsOneRowAndReadsAsItsLines(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	token := next().Get("Sluice-Attempt-Token")
	// One commit has the first write, a stranger's, the first again and a second. Then all of it is sent again.
	for range 2 {
		s.text(`select sluice.record_log('line', array[$1, 'x', $1, $1], '{1,1,1,2,2,3,3,3,4,4}', array_fill(now(), '{10}'),
			'{info,warn,error,info,info,info,warn,error,debug,info}', '{a,"",c,x,x,a,"",c,d,e}', array_fill(0::bigint, '{10}'), '{7,8,7,9}')::text`, token)
	}
	for cursor, want := range map[string]string{"": "1info:a 2warn: 3error:c 4debug:d 5info:e ", "2": "3error:c 4debug:d 5info:e ", "4": "5info:e "} {
		var got strings.Builder
		for _, line := range s.logOf(job, cursor) {
			fmt.Fprintf(&got, "%d%s:%s ", line.ID, line.Level, line.Message)
		}
		if got.String() != want {
			t.Errorf("after %q come %s", cursor, &got)
		}
	}
	if rows := s.text(`select count(*)::text from sluice.log_entry`); rows != "3" {
		t.Errorf("the log has %s rows", rows)
	}
}

func TestALogThatGrowsPastItsBoundKeepsItsStartAndEndAndItsFollower(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Async)
	job := s.enqueue(`{"capability": "remote"}`)
	r := remote{s, next()}
	const batches, each = 10, 400
	cursor := ""
	for batch := range batches {
		lines := make([]string, each)
		for i := range lines {
			lines[i] = fmt.Sprintf(`{"message": "%-1000d"}`, batch*each+i)
		}
		r.call("POST /log", `{"lines": [`+strings.Join(lines, ",")+`]}`).is(200)
		fresh := s.logOf(job, cursor)
		if len(fresh) != each {
			t.Fatalf("a reader that keeps up got %d lines of batch %d", len(fresh), batch)
		}
		cursor = strconv.FormatInt(fresh[each-1].ID, 10)
	}
	wantStartAndEnd(t, s.logOf(job, ""), batches*each)
}
