package connect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// session is what was found on a new connection.
type session struct {
	readOnly, pooled bool
	// settings are those to override.
	settings settings
	// surprised says that the connection was made for a session of its own, and met a pooler.
	surprised bool
	// local is what each transaction behind a pooler must set, or nil.
	local *local
}

const sessionKey = "sluice"

func sessionOf(conn *pgconn.PgConn) *session {
	if s, ok := conn.CustomData()[sessionKey].(*session); ok {
		return s
	}
	return &unexamined
}

// unexamined stands for the session of an application's connection.
var unexamined session

// examine asks one question, which changes nothing. Given are the connection string's own parameters.
func examine(ctx context.Context, conn *pgconn.PgConn, use Use, given map[string]string) (*session, error) {
	wanted := settingsFor(use)
	results, err := conn.Exec(ctx, `set local transaction_isolation = 'read committed';
		select pg_catalog.pg_backend_pid(), pg_catalog.current_setting('transaction_read_only');
		select name, pg_catalog.current_setting(name, true)
		from pg_catalog.unnest('{`+strings.Join(wanted.names(), ",")+`}'::pg_catalog.text[]) name`).ReadAll()
	if err != nil {
		return nil, err
	}
	// A pooler cannot know at the greeting which server process will answer, so it makes up an id.
	about := results[1].Rows[0]
	s := &session{pooled: string(about[0]) != strconv.FormatUint(uint64(conn.PID()), 10), readOnly: string(about[1]) == "on", settings: settings{}}
	for _, row := range results[2].Rows {
		name, found := string(row[0]), string(row[1])
		if row[1] != nil && overrides(name, found, wanted[name], given) {
			s.settings[name] = setting{wanted[name], found}
		}
	}
	return s, nil
}

// setting is the value that is wanted, beside the one that the session began with.
type setting struct{ wanted, found string }

type settings map[string]setting

// apply puts the settings in force, or behind a pooler keeps them for each transaction.
func (s *session) apply(ctx context.Context, conn *pgconn.PgConn) error {
	if s.pooled {
		differing := values{}
		for name, v := range s.settings {
			if v.found != v.wanted && !slices.Contains(ofTheSession, name) {
				differing[name] = v.wanted
			}
		}
		s.local = newLocal(differing)
		return nil
	}
	// One that is right already is set too, because a reload of the server's configuration could change it.
	var statements strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		fmt.Fprintf(&statements, "set %s;", assignment(name, s.settings[name].wanted))
	}
	if err := conn.Exec(ctx, statements.String()).Close(); err != nil {
		return fmt.Errorf("overriding the role's defaults: %w", err)
	}
	return nil
}

// assignment is what follows SET. No value has a quote in it.
func assignment(name, value string) string {
	if name == "search_path" {
		return name + " = " + value // A list, which quotes would make one name.
	}
	return name + " = '" + value + "'"
}
