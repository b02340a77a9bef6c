package migrations

import (
	"context"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/migrations/internal/source"
)

const LockKey = lockKey

// later are the versions of a build that is newer than this one.
func later() []source.Version { return slices.Concat(sources(), mustRead(os.DirFS("testdata/later"))) }

func UpLater(ctx context.Context, pool *pgxpool.Pool) error { return up(ctx, pool, later()) }

// UpTo does what the release of that schema would.
func UpTo(ctx context.Context, pool *pgxpool.Pool, version int64) error {
	return up(ctx, pool, through(version))
}

func PlainScriptTo(from, to int64) (string, error) { return plainScriptOf(through(to), from) }

func through(version int64) []source.Version {
	return slices.DeleteFunc(slices.Clone(sources()), func(v source.Version) bool { return v.Number > version })
}

func ScriptLater(from int64) (string, error) { return scriptOf(later(), from) }

func PlainScriptLater(from int64) (string, error) { return plainScriptOf(later(), from) }

// breaking are the versions of a build that leaves this one behind.
func breaking() []source.Version {
	return slices.Concat(sources(), mustRead(os.DirFS("testdata/breaking")))
}

func UpBreaking(ctx context.Context, pool *pgxpool.Pool) error { return up(ctx, pool, breaking()) }

func PlainScriptBreaking(from int64) (string, error) { return plainScriptOf(breaking(), from) }

// BecomeBreaking makes the whole process that build.
func BecomeBreaking() {
	versions := breaking()
	sources = func() []source.Version { return versions }
}
