//go:build unix

package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

type limitKey struct{ name, key string }

// model is what the limits should allow, beside a database in which it plays the node. No time passes for it:
// "calls" is a rate for the day, and the other limits are concurrencies.
type model struct {
	t       *testing.T
	conn    *pgx.Conn
	process int
	// bounds has the setting for all keys under "*".
	bounds, used     map[limitKey]int
	paused           map[limitKey]bool
	waiting, running map[int64][]need
	// waits counts each job that was left waiting, each time.
	waits int
}

func newModel(t *testing.T) *model {
	t.Parallel()
	conn, err := pgtest.Pool(t).Acquire(t.Context())
	must(t, err)
	t.Cleanup(conn.Release)
	m := &model{
		t: t, conn: conn.Conn(), bounds: map[limitKey]int{}, used: map[limitKey]int{}, paused: map[limitKey]bool{},
		waiting: map[int64][]need{}, running: map[int64][]need{},
	}
	must(t, conn.QueryRow(t.Context(), `
		select sluice.register('model', '1 hour', '[{"worker": "work", "capability": "work", "backend": "local", "priority": 0,
			"concurrency": 1000, "terms": {"timeout": 3600000000000}}]', '[]', true, null, '{}', '[]')`).Scan(&m.process))
	for _, name := range quotaNames {
		m.set(limitKey{name, "*"}, 5)
	}
	return m
}

func (m *model) exec(sql string, args ...any) {
	m.t.Helper()
	_, err := m.conn.Exec(m.t.Context(), sql, args...)
	must(m.t, err)
}

func (m *model) bound(k limitKey) int { return cmp.Or(m.bounds[k], m.bounds[limitKey{k.name, "*"}]) }

// set with zero removes the setting.
func (m *model) set(k limitKey, n int) {
	m.bounds[k] = n
	m.exec(`select sluice.set_limit($1, nullif($2, '*'), case when $1 <> 'calls' then nullif($3, 0) end, case when $1 = 'calls' then nullif($3, 0) || '/24h' end)`,
		k.name, k.key, n)
}

func (m *model) pause(k limitKey, paused bool) {
	m.paused[k] = paused
	m.exec(`select sluice.pause_limit($1, $2, case when $3 then now() + '1 day' end)`, k.name, k.key, paused)
}

func (m *model) enqueue(needs ...need) (id int64) {
	must(m.t, m.conn.QueryRow(m.t.Context(), `select sluice.enqueue('work', limits => $1)`, needs).Scan(&id))
	m.waiting[id] = needs
	return id
}

// end cancels a job, whether it runs or waits.
func (m *model) end(id int64) {
	m.exec(`select sluice.cancel($1)`, id)
	for _, n := range m.running[id] {
		if n.Name != "calls" {
			m.used[limitKey{n.Name, n.Key}] -= n.Cost
		}
	}
	delete(m.running, id)
	delete(m.waiting, id)
}

func (m *model) fits(n need) bool {
	k := limitKey{n.Name, n.Key}
	return !m.paused[k] && m.used[k]+n.Cost <= m.bound(k)
}

// work releases and starts jobs once, and says whether there was anything to do.
func (m *model) work() (moved bool) {
	var tickets int
	must(m.t, m.conn.QueryRow(m.t.Context(), `select sluice.release()`).Scan(&moved))
	must(m.t, m.conn.QueryRow(m.t.Context(), `select count(*) from sluice.job where state = 'queued'`).Scan(&tickets))
	m.exec(pgtest.ClaimSQL("$1", "true"), m.process)
	rows, _ := m.conn.Query(m.t.Context(), `
		select s.job_id from (select array_agg(id order by id) as ids, array_agg(ticket order by id) as tickets from sluice.job where state = 'queued' having count(*) > 0) page,
		sluice.start_attempts($1, 'work', 'local', (select terms from sluice.serving where process = $1), '{work}', page.ids, page.tickets) s`, m.process)
	started, err := pgx.CollectRows(rows, pgx.RowTo[int64])
	must(m.t, err)
	for _, id := range started {
		for _, n := range m.waiting[id] {
			if !m.fits(n) {
				m.t.Fatalf("job %d started without room for %v: %s", id, n, m)
			}
			m.used[limitKey{n.Name, n.Key}] += n.Cost
		}
		m.running[id] = m.waiting[id]
		delete(m.waiting, id)
	}
	return moved || tickets > 0
}

// settle works until nothing moves. A job that has room may then wait only while room is saved up for a larger one, or kept for one with several keys.
func (m *model) settle() {
	for round := 0; m.work(); round++ {
		if round == 50 {
			m.t.Fatalf("jobs go round without end: %s", m)
		}
	}
	m.waits += len(m.waiting)
	short := map[limitKey]bool{}
	var kept limitKey
	var keeper int64
	rows, _ := m.conn.Query(m.t.Context(), `select name, key, job_id from sluice.limit_kept`)
	_, err := pgx.ForEachRow(rows, []any{&kept.name, &kept.key, &keeper}, func() error {
		short[kept] = true
		if len(m.waiting[keeper]) < 2 {
			return fmt.Errorf("%v keeps room for job %d, which waits for no other key: %s", kept, keeper, m)
		}
		return nil
	})
	must(m.t, err)
	for _, needs := range m.waiting {
		for _, n := range needs {
			if k := (limitKey{n.Name, n.Key}); !m.fits(n) && n.Cost <= m.bound(k) {
				short[k] = true
			}
		}
	}
	for id, needs := range m.waiting {
		if !slices.ContainsFunc(needs, func(n need) bool { return !m.fits(n) || short[limitKey{n.Name, n.Key}] }) {
			m.t.Fatalf("job %d has room, and waits: %s", id, m)
		}
	}
}

func (m *model) String() string {
	return fmt.Sprintf("\nbounds %v\nused %v\npaused %v\nrunning %v\nwaiting %v", m.bounds, m.used, m.paused, m.running, m.waiting)
}

func TestLimiterGrantsWhatAModelDoes(t *testing.T) {
	m, r := newModel(t), rand.New(rand.NewPCG(*seed, 0))
	for range 250 {
		k := limitKey{pick(r, quotaNames...), pick(r, quotaKeys...)}
		switch op := r.IntN(12); {
		case op < 4:
			// A limit may be lowered beneath a job that waits, but one that is beneath it already refuses it.
			needs := someNeeds(r)
			for i, n := range needs {
				needs[i].Cost = min(n.Cost, m.bound(limitKey{n.Name, n.Key}))
			}
			m.enqueue(needs...)
		case op < 7 && len(m.running) > 0:
			m.end(pick(r, slices.Sorted(maps.Keys(m.running))...))
		case op < 8 && len(m.waiting) > 0:
			m.end(pick(r, slices.Sorted(maps.Keys(m.waiting))...))
		case op == 8:
			m.pause(k, r.IntN(4) == 0)
		case op == 9:
			m.set(limitKey{k.name, "*"}, m.used[k]+1+r.IntN(5))
		default:
			m.set(k, pick(r, 0, 1, 2, m.used[k]+3, m.used[k]+6))
		}
		// Sometimes the next change comes while jobs are on their way.
		pick(r, func() {}, func() { m.work() }, m.settle, m.settle)()
	}
	if m.waits < 100 {
		t.Fatal("few jobs ever waited, so the limits were too wide to prove much")
	}
	for _, name := range quotaNames {
		for _, key := range quotaKeys {
			m.set(limitKey{name, key}, 1000)
			m.pause(limitKey{name, key}, false)
		}
	}
	m.settle()
}

func TestLargeCostGetsItsTurnAmongSmallOnes(t *testing.T) {
	m, small := newModel(t), need{"seats", "x", 1}
	for range 5 {
		m.enqueue(small)
	}
	m.settle()
	large := m.enqueue(need{"seats", "x", 4})
	m.settle()
	for range 5 {
		m.end(slices.Min(slices.Collect(maps.Keys(m.running))))
		m.enqueue(small)
		if m.settle(); m.running[large] != nil {
			return
		}
	}
	t.Errorf("small jobs overtook the large one: %s", m)
}

func TestJobThatTurnsLateWhileTheLimiterIsBusyDoesNotStart(t *testing.T) {
	m := newModel(t)
	m.settle()
	other, err := pgtest.Connect(t, m.conn.Config().ConnString()).Begin(t.Context())
	must(t, err)
	defer other.Rollback(t.Context())
	_, err = other.Exec(t.Context(), `select sluice.lock_limits(true)`)
	must(t, err)
	m.exec(`select sluice.submit('{"capability": "work", "limits": [{"name": "seats"}]}' || jsonb_build_object('start_by', now() + '300 milliseconds'))`)
	var busy sync.WaitGroup
	defer busy.Wait()
	busy.Go(func() {
		_, err := other.Exec(t.Context(), `select pg_sleep_until(start_by) from sluice.jobs`)
		if err := errors.Join(err, other.Rollback(t.Context())); err != nil {
			t.Errorf("the limiter was not kept busy: %v", err)
		}
	})
	m.work()
	var cause string
	must(t, m.conn.QueryRow(t.Context(), `select coalesce(cause, state::text) from sluice.jobs`).Scan(&cause))
	if cause != "start_by" {
		t.Errorf("the job is %s, and should have faulted for start_by", cause)
	}
}
