package operations_test

import (
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// laterVersion widens the tables and a view that running nodes have prepared statements
// on, and puts a new table, sequence and function in the path of every start.
const laterVersion = `
	lock table sluice.job;
	alter table sluice.job add note text;
	alter table sluice.process add note text;
	alter table sluice.capability add note text;
	alter table sluice.timetable add note text;
	do $$ begin
		execute 'create or replace view sluice.jobs as select *, ''new'' as note from (' || rtrim(pg_get_viewdef('sluice.jobs'), ';') || ') j';
	end $$;
	create table sluice.start_log (id bigserial, job bigint);
	create function sluice.record(job bigint) returns void language sql as 'insert into sluice.start_log (job) values (job)';
	create function sluice.on_start() returns trigger language plpgsql as 'begin perform sluice.record(new.id); return null; end';
	revoke execute on function sluice.record, sluice.on_start from public;
	create trigger on_start after update of attempts on sluice.job for each row execute function sluice.on_start();
	insert into sluice.goose_db_version (version_id, is_applied) values (90000, true)`

func TestNodesAndTheirGrantsOutlastALaterMigration(t *testing.T) {
	e := newEstate(t)
	r := tour{owner: e.owner, node: e.role("node"), producer: e.role("producer"), reporter: e.role("reporter"), operator: e.role("operator")}
	r.node.start(sluice.Config{Workers: []routing.Worker{worker("old", echo)}, Retention: sluice.Retention{Succeeded: time.Hour}}) // As the tour's nodes.
	r.producer.reach(r.producer.add(jobs.Request{Capability: "old"}), jobs.Succeeded)

	// Like a real one, it gives way to the node's locks and is run again.
	pgtest.Eventually(t, "the migration to get its locks", func() bool {
		err := e.owner.try(`set local lock_timeout = '200ms';` + laterVersion)
		if sqlstate.Of(err) != pgerrcode.LockNotAvailable {
			must(t, err)
		}
		return err == nil
	})
	id := r.producer.add(jobs.Request{Capability: "old"})
	r.producer.reach(id, jobs.Succeeded)
	want(t, "the job in the new table", query[int64](r.node, `select job from sluice.start_log`), id)
	want(t, "the new column", query[string](r.producer, `select note from sluice.jobs where id = $1`, id), "new")
	wantError(t, r.operator.try(`select from sluice.start_log`), "permission denied")
	r.take()
}

func TestNodeDoesNotStartOnASchemaThatHasLeftItBehind(t *testing.T) {
	d := newDB(t)
	d.exec(laterVersion + `; update sluice.setting set oldest_build = 90000`)
	node, err := sluice.New(d.pool, sluice.Config{Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	wantError(t, node.Run(t.Context()), "upgrade this program")
	want(t, "registered nodes", query[int](d, `select count(*) from sluice.nodes`), 0)
}
