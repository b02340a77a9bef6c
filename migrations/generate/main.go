// Generate writes the next numbered migration from what has changed in migrations/sql.
//
// Run it from the repository's root. It needs PostgreSQL's programs, as the tests do.
//
//	go run ./migrations/generate          # write the next version
//	go run ./migrations/generate -amend   # write the last generated one anew, if it is not released
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/server/devdb"
	"github.com/sluice/sluice/internal/testing/releases"
	"github.com/sluice/sluice/migrations/internal/source"
)

func main() {
	amend := flag.Bool("amend", false, "write the last generated migration anew")
	flag.Parse()
	if err := run(context.Background(), *amend); err != nil {
		fmt.Fprintln(os.Stderr, "generate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, amend bool) error {
	if flag.NArg() > 0 {
		return errors.New("it takes no arguments but -amend")
	}
	server, err := devdb.Start(ctx, devdb.Options{})
	if err != nil {
		return err
	}
	defer server.Close()
	pool, err := pgxpool.New(ctx, server.URL())
	if err != nil {
		return err
	}
	defer pool.Close()

	file, err := generate(ctx, pool, "migrations", amend)
	if err != nil {
		return err
	} else if file == "" {
		fmt.Println("The migrations already make what migrations/sql has.")
		return nil
	}
	fmt.Printf("Wrote %s. Now renew the dump:\n\tgo test ./migrations -run TestCommittedDump -update\n", file)
	return nil
}

// generate tries the migrations of dir on an empty database, writes what they lack, and
// returns that file's name, or "" if they lack nothing.
func generate(ctx context.Context, pool *pgxpool.Pool, dir string, amend bool) (string, error) {
	home, err := readHome(os.DirFS(filepath.Join(dir, "sql")))
	if err != nil {
		return "", err
	}
	versions, err := source.Read(os.DirFS(dir))
	if err != nil {
		return "", err
	}
	number, err := target(versions, amend)
	if err != nil {
		return "", err
	}
	name := source.FileName(number, source.Generated)
	if versions, err = source.Read(tablesOf{os.DirFS(dir), number}); err != nil {
		return "", err
	}
	if err := migrate(ctx, pool, slices.DeleteFunc(versions, func(v source.Version) bool { return v.Number > number })); err != nil {
		return "", err
	}

	file := filepath.Join(dir, name)
	text, err := migration(ctx, pool, home)
	switch {
	case err != nil:
		return "", err
	case text != "":
		return file, os.WriteFile(file, []byte(text), 0o644)
	case amend:
		return "", os.Remove(file)
	}
	return "", nil
}

// target returns the number to write under. Table changes that wait for their routines share theirs.
func target(versions []source.Version, amend bool) (int64, error) {
	generated := func(v source.Version) bool {
		return slices.Contains(v.Files, source.FileName(v.Number, source.Generated))
	}
	released := func(v source.Version) bool { return v.Number <= releases.Newest().Schema }
	if amend {
		for _, v := range slices.Backward(versions) {
			if generated(v) && !released(v) {
				return v.Number, nil
			}
		}
		return 0, errors.New("no generated migration is unreleased, and a released one may not change: leave out -amend")
	}
	last := versions[len(versions)-1]
	if released(last) || generated(last) || last.Alone {
		return last.Number + 1, nil
	}
	return last.Number, nil
}

// migrate does what migrations.Up would, with the files as they are on disk.
func migrate(ctx context.Context, pool *pgxpool.Pool, versions []source.Version) error {
	if _, err := pool.Exec(ctx, `create schema sluice; create table sluice.goose_db_version (version_id bigint)`); err != nil {
		return err
	}
	if err := source.River(pool).UpFnNoTxContext(ctx, nil); err != nil {
		return err
	}
	for _, v := range versions {
		if _, err := pool.Exec(ctx, v.Up); err != nil {
			return fmt.Errorf("%s: %w", strings.Join(v.Files, ", "), err)
		}
	}
	return nil
}
