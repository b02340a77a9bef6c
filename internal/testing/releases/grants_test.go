//go:build peers

package releases

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestRolesGetWhatAMigrationAddsToTheirProfiles(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		s := newSite(t, release)
		byHand := s.addRole("by_hand")
		s.exec(fmt.Sprintf(`grant usage on schema sluice to %s; grant execute on function sluice.enqueue to %[1]s`, byHand))
		if release.Schema >= 13 { // Until then there was only the one, and the migration grants the other.
			s.exec(`grant execute on function sluice.submit to ` + byHand)
		}
		s.migrate(present)

		for _, profile := range profiles {
			fresh := s.addRole("fresh")
			s.exec(`call sluice.grant_profile($1, $2)`, profile, fresh)
			old, err := url.Parse(s.urls[profile])
			must(t, err)
			if diff := cmp.Diff(s.rights(fresh), s.rights(old.User.Username())); diff != "" {
				t.Errorf("a role that the release made a %s differs from one made now (-now +then):\n%s", profile, diff)
			}
		}
		if diff := cmp.Diff([]string{"execute enqueue", "execute submit"}, s.rights(byHand)); diff != "" {
			t.Errorf("the role that was granted sluice.enqueue by hand (-want +got):\n%s", diff)
		}
		_, err := pgtest.Connect(t, s.urls["by_hand"]).Exec(t.Context(), `select sluice.submit('{"capability": "work"}')`)
		must(t, err)
	})
}

// rights lists what a role may do in the schema. A function that was set aside keeps its grants, which give nothing: it runs with its caller's rights.
func (s *site) rights(role string) []string {
	return query[[]string](s, `select array(
		select 'execute ' || proname from pg_proc
		where pronamespace = 'sluice'::regnamespace and prokind = 'f' and has_function_privilege($1, oid, 'execute')
		union all
		select privilege || ' ' || relname from pg_class, unnest('{select,insert,update,delete}'::text[]) privilege
		where relnamespace = 'sluice'::regnamespace and relkind in ('r', 'v') and has_table_privilege($1, oid, privilege)
		order by 1)`, role)
}
