package migrations

import (
	"embed"
	"io/fs"
	"sync"

	"github.com/sluice/sluice/migrations/internal/source"
)

// files holds the numbered goose files. The pattern leaves out schema.sql,
// which is a dump of their result.
//
//go:embed [0-9]*.sql
var files embed.FS

// sources returns the versions after River's, in order. A program that never asks does not read them.
var sources = sync.OnceValue(func() []source.Version { return mustRead(files) })

func mustRead(fsys fs.FS) []source.Version {
	versions, err := source.Read(fsys)
	if err != nil {
		panic(err)
	}
	return versions
}

func latest(sources []source.Version) int64 { return sources[len(sources)-1].Number }
