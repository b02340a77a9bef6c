package migrations

import (
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/pressly/goose/v3"
)

// files holds the numbered goose files. The pattern leaves out schema.sql,
// which is a dump of their result.
//
//go:embed [0-9]*.sql
var files embed.FS

// A source is one goose file. It is read here and not by goose, whose parser
// is private, so that [Up] and [Script] use the very same text.
type source struct {
	version  int64
	name     string
	up, down string

	// alone marks a file annotated NO TRANSACTION. Each of its sections is a
	// single statement, such as CREATE INDEX CONCURRENTLY.
	alone bool
}

// sources are the versions after River's, in order.
var sources = mustRead(files)

var annotation = regexp.MustCompile(`(?i)^--\s*\+goose\s+(.*?)\s*$`)

func mustRead(fsys fs.FS) []source {
	names, err := fs.Glob(fsys, "[0-9]*.sql")
	if err != nil {
		panic(err)
	}
	all := make([]source, len(names))
	for i, name := range names {
		if all[i], err = read(fsys, name); err != nil {
			panic(fmt.Errorf("migration %s: %w", name, err))
		}
	}
	return all
}

func read(fsys fs.FS, file string) (source, error) {
	version, err := goose.NumericComponent(file)
	if err != nil {
		return source{}, err
	}
	text, err := fs.ReadFile(fsys, file)
	if err != nil {
		return source{}, err
	}
	_, name, _ := strings.Cut(strings.TrimSuffix(file, ".sql"), "_")
	s := source{version: version, name: name}

	var heading, up, down strings.Builder
	section := &heading
	// A checkout may have CRLF line ends, which must not reach function bodies.
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\r\n", "\n")) {
		match := annotation.FindStringSubmatch(line)
		if match == nil {
			section.WriteString(line)
			continue
		}
		switch strings.ToLower(match[1]) {
		case "up":
			section = &up
		case "down":
			section = &down
		case "no transaction":
			s.alone = true
		case "statementbegin", "statementend":
		default:
			return source{}, fmt.Errorf("unknown annotation %q", match[1])
		}
	}
	s.up, s.down = strings.TrimSpace(up.String()), strings.TrimSpace(down.String())
	return s, nil
}

func latest(sources []source) int64 { return sources[len(sources)-1].version }
