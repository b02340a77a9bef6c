package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/internal/testing/releases"
	"github.com/sluice/sluice/migrations/internal/source"
)

// checkout is a copy of the folder migrations.
type checkout struct {
	*testing.T
	dir string
}

func newCheckout(t *testing.T) checkout {
	t.Parallel()
	c := checkout{t, t.TempDir()}
	c.must(os.CopyFS(c.dir, os.DirFS("..")))
	return c
}

func (c checkout) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c checkout) write(file, text string) {
	c.must(os.WriteFile(filepath.Join(c.dir, file), []byte(text), 0o600))
}

func (c checkout) edit(file, old, edited string) {
	c.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, file))
	c.must(err)
	if !strings.Contains(string(text), old) {
		c.Fatalf("%s has no %q", file, old)
	}
	c.write(file, strings.Replace(string(text), old, edited, 1))
}

func (c checkout) database() *pgxpool.Pool { return pgtest.Connect(c, pgtest.Empty(c)) }

func (c checkout) generate(amend bool) string {
	c.Helper()
	file, err := generate(c.Context(), c.database(), c.dir, amend)
	c.must(err)
	return file
}

func (c checkout) versions() []source.Version {
	versions, err := source.Read(os.DirFS(c.dir))
	c.must(err)
	return versions
}

func (c checkout) objects(pool *pgxpool.Pool) (all []object) {
	c.must(pgx.BeginFunc(c.Context(), pool, func(tx pgx.Tx) (err error) {
		all, err = objects(c.Context(), tx)
		return err
	}))
	return all
}

func (c checkout) exec(pool *pgxpool.Pool, sql string) {
	c.Helper()
	_, err := pool.Exec(c.Context(), sql)
	c.must(err)
}

func TestMigrationsMakeWhatTheSQLFolderHas(t *testing.T) {
	c := newCheckout(t)
	if file := c.generate(false); file != "" {
		t.Errorf("migrations/sql has changes that no migration makes: run `go run ./migrations/generate`, which writes %s", filepath.Base(file))
	}
}

func TestEachUnreleasedVersionIsUndoneExactly(t *testing.T) {
	c := newCheckout(t)
	pool, versions, released := c.database(), c.versions(), releases.Newest().Schema-1
	c.must(migrate(t.Context(), pool, versions[:released]))
	for _, v := range versions[released:] {
		// A view that is made from PostgreSQL's own text of it gains labels for the nameless columns of its subqueries.
		for _, o := range c.objects(pool) {
			if o.Kind == "view" {
				c.exec(pool, o.Text)
			}
		}
		before := c.objects(pool)
		c.exec(pool, v.Up)
		c.exec(pool, v.Down)
		if diff := cmp.Diff(before, c.objects(pool)); diff != "" {
			t.Errorf("version %d (-before +after):\n%s", v.Number, diff)
		}
		c.exec(pool, v.Up)
	}
}

func TestChangeBecomesTheNextVersionAndIsUndoneWithItsGrants(t *testing.T) {
	c := newCheckout(t)
	old := c.versions()
	next := old[len(old)-1].Number + 1
	c.write(source.FileName(next, "_note.sql"), "-- +goose Up\nalter table sluice.process add note text;\n-- +goose Down\nalter table sluice.process drop note;\n")
	c.edit("sql/views/nodes.sql", "\nfrom sluice.process p", ", p.note\nfrom sluice.process p")
	c.edit("sql/tickets/issue.sql", ">= 3", ">= 4")
	c.edit("sql/flow/pause.sql", "sluice.pause(capability text)", "sluice.pause(capability text, why text = null)")
	c.write(source.FileName(next, source.Cleanup), "-- +goose Up\nselect sluice.one();\n-- +goose Down\nselect sluice.one();\n")
	c.write("sql/views/added.sql", "\ufeff-- On a later one.\r\nCREATE VIEW sluice.a as select * from sluice.b;\r\n\r\ncreate view sluice.b as select note from sluice.nodes;\r\n")
	if file := c.generate(false); filepath.Base(file) != source.FileName(next, source.Generated) {
		t.Fatalf("wrote %q", file)
	}
	c.write("sql/views/amended.sql", "create function sluice.one() returns integer language sql return 1;")
	c.generate(true)
	if file := c.generate(false); file != "" {
		t.Errorf("a second run wrote %s", file)
	}

	pool := c.database()
	c.must(migrate(t.Context(), pool, old))
	c.exec(pool, `grant select on sluice.nodes to pg_monitor; grant execute on function sluice.pause to pg_monitor`)
	before, v := c.objects(pool), c.versions()[len(old)]
	if strings.Contains(v.Up, "sluice.issue(") {
		t.Error("a function that did not change was written again")
	}
	c.exec(pool, v.Up)
	c.exec(pool, `do $$ begin perform from sluice.a; assert not sluice.is_suspect('{a,b,c}');
		assert has_function_privilege('pg_monitor', 'sluice.pause(text, text)', 'execute');
		assert not has_function_privilege('public', 'sluice.one()', 'execute'); end $$`)
	c.exec(pool, v.Down)
	c.exec(pool, `do $$ begin assert has_table_privilege('pg_monitor', 'sluice.nodes', 'select'); end $$`)
	if diff := cmp.Diff(before, c.objects(pool)); diff != "" {
		t.Errorf("-before +after:\n%s", diff)
	}
}

func TestFunctionIsSetAsideWhereItsFormerIsWritten(t *testing.T) {
	c := newCheckout(t)
	old := c.versions()
	c.edit("sql/flow/pause.sql", "sluice.pause(capability text)", "sluice.pause(capability text, why text = null)")
	c.write("sql/flow/former.sql", "create function sluice.former_pause(capability text) returns boolean\n"+
		"language plpgsql as $$ begin return sluice.pause(capability); end $$;")
	c.generate(false)

	pool := c.database()
	c.must(migrate(t.Context(), pool, old))
	c.exec(pool, `grant execute on function sluice.pause to pg_monitor; create table public.was as select 'sluice.pause'::regproc as id`)
	before, v := c.objects(pool), c.versions()[len(old)]
	c.exec(pool, v.Up)
	c.exec(pool, `do $$ begin assert 'sluice.former_pause'::regproc = (select id from public.was);
		assert has_function_privilege('pg_monitor', 'sluice.pause(text, text)', 'execute'); end $$`)
	c.exec(pool, v.Down)
	if diff := cmp.Diff(before, c.objects(pool)); diff != "" {
		t.Errorf("-before +after:\n%s", diff)
	}
}

func TestOverloadOrTableAmongTheRoutinesIsRefused(t *testing.T) {
	for name, change := range map[string]struct{ file, old, edited, want string }{
		"an overload": {"sql/jobs/cancel.sql", "create function", "create function sluice.replay() returns integer return 1;\ncreate function", "ambiguous"},
		"a table":     {"sql/jobs/cancel.sql", "", "create table sluice.more ();\n", "numbered file"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCheckout(t)
			c.edit(change.file, change.old, change.edited)
			if _, err := generate(t.Context(), c.database(), c.dir, false); err == nil || !strings.Contains(err.Error(), change.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestReleasedVersionIsNeverAmended(t *testing.T) {
	released := []source.Version{{Number: releases.Newest().Schema, Files: []string{source.FileName(releases.Newest().Schema, source.Generated)}}}
	if number, err := target(released, true); err == nil {
		t.Errorf("it would write version %d again", number)
	}
}
