//go:build unix

package lease_test

import (
	"testing"

	"github.com/sluice/sluice"
)

func TestNodeStartsWithANewIDThoughTheCheckOfSequencesTimesOut(t *testing.T) {
	c := newCluster(t)
	c.exec(`create or replace function sluice.drop_passed_bookmark() returns void language plpgsql as $$ begin raise query_canceled; end $$`)
	c.exec(`insert into sluice.claim (process, jobs, tickets) values (1, '{}', '{}')`)
	c.start(sluice.Config{})
	want(t, "its id is past the claim's", query[bool](c, `select id > 1 from sluice.process`), true)
}
