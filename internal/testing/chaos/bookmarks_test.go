//go:build unix

package chaos

import "github.com/sluice/sluice/internal/testing/pgtest"

// forceBookmarks makes every search of the release pass count as slow, as under an old snapshot, for five
// seconds in every ten. So bookmarks are made, followed and dropped while the faults strike.
func (c *cluster) forceBookmarks() {
	_, err := c.pool.Exec(c.t.Context(), `
		create or replace function sluice.slow_search() returns interval language sql stable
		return case when extract(epoch from now()) % 10 < 5 then interval '-2 ms' else interval '1 ms' end`)
	must(c.t, err)
}

// leftBookmarks fails a run that made none of some kind, and so proved nothing about it.
func (c *cluster) leftBookmarks() {
	for _, table := range []string{"sluice.change_bookmark", "sluice.line_bookmark", "sluice.limit_turn"} {
		if !pgtest.Value[bool](c.t, c.pool, `select pg_sequence_last_value(pg_get_serial_sequence($1, 'id')) is not null`, table) {
			c.t.Errorf("%s never had a row", table)
		}
	}
}
