//go:build unix

package lease_test

import "testing"

// The records lie just inside the margin, as do those that others write while a sweep waits for five seconds.
func TestSweepThatWasHeldUpDatesNothingAnew(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.enqueue('work')`)
	c.exec(`select sluice.register('one', '10 seconds', '[]', '[]', true, null, '{}', '[]')`)
	c.exec(`
		do $$
		begin
			perform pg_sleep(0.01);
			update sluice.job set created_at = clock_timestamp() + '5 seconds';
			update sluice.process set renewed_at = (select created_at from sluice.job);
			perform sluice.follow_clock(), sluice.repair(null, null);
		end $$`)

	want(t, "the job kept its date", query[bool](c, `select created_at > run_at + '5 seconds' from sluice.job`), true)
	want(t, "the lease kept its date", query[bool](c, `select renewed_at = (select created_at from sluice.job) from sluice.process`), true)
}
