package pull

import (
	"testing"

	"github.com/sluice/sluice"
)

// setSequencesFromRows does what follows a move by logical replication.
func (c *cluster) setSequencesFromRows() {
	c.t.Helper()
	c.exec(`
		do $$
		declare
			s record;
		begin
			for s in
				select 'sluice.event_id' as name, 'event' as relation
				union all
				select pg_get_serial_sequence('sluice.' || table_name, 'id'), table_name
				from information_schema.columns where table_schema = 'sluice' and column_name = 'id' and (is_identity = 'YES' or table_name = 'river_job')
			loop
				execute format('select setval(%L, coalesce(max(id), 0) + 1, false) from sluice.%I', s.name, s.relation);
			end loop;
		end $$`)
}

func TestMovedDatabaseWhoseSequencesWereSetFromRowsGoesOn(t *testing.T) {
	const terms = `"heartbeat": "1h", "timeout": "1h"`
	const inLine = `select sluice.enqueue('work', order_key => 'line')`
	// Producers may come first, and draw ids that are in use: a few of them, or all and more.
	for name, early := range map[string]int{"a few early jobs": 1, "many early jobs": 12} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.exec(`create or replace function sluice.slow_search() returns interval language sql immutable return interval '-2 ms'`)
			n := c.start(sluice.Config{})
			away := c.add(1)
			attempt := n.take(terms)
			for range 3 {
				id := query[int64](c, inLine)
				n.say(n.take(terms), "success").is(200)
				c.ends(id, "started:puller succeeded")
			}
			c.until(`select not exists (select from sluice.changed_order_key)`)
			n.stop()
			c.exec(`update sluice.change_bookmark set from_change = next_change`)
			c.want("true", `select sluice.first_change() > 1`)
			c.exec(`insert into sluice.gone_process (id, node, workers, started_at, last_seen_at, died)
				select max(id) + 1, 'before', '{}', now(), now(), true from sluice.process`)

			c.setSequencesFromRows()
			c.add(early)
			ordered := query[int64](c, inLine)
			c.exec(`select sluice.enqueue('work', order_key => 'line ' || i) from generate_series(1, $1) i`, early)
			n = c.start(sluice.Config{Name: "after"})
			for range 2*early + 1 {
				n.say(n.take(terms), "success").is(200)
			}
			n.say(attempt, "success").is(200)
			c.drains()
			c.ends(away, "started:puller succeeded")
			c.ends(ordered, "started:puller succeeded")
			c.want("0", `select count(*) from sluice.process join sluice.gone_process using (id)`)
		})
	}
}
