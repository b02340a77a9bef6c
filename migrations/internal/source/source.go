// Package source reads the versions of the schema: River's, and the numbered goose files.
package source

import (
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pressly/goose/v3"
)

// Generated ends the name of a version's file of functions and views, which a command writes.
const Generated = "_routines.sql"

// Cleanup ends the name of a file that drops what only the functions and views before its version used.
const Cleanup = "_cleanup.sql"

// A Version is the goose files that share a number. They run in one transaction, in order
// of name but with the generated one and then any clean-up last. They are read here and not by goose, whose parser
// is private, so that a migration and its script use the very same text.
type Version struct {
	Number   int64
	Name     string
	Files    []string
	Up, Down string

	// Alone marks a file annotated NO TRANSACTION. Each of its sections is a
	// single statement, such as CREATE INDEX CONCURRENTLY.
	Alone bool

	// LeavesBehind marks a version that no earlier build works on. It says so by setting oldest_build to its own number.
	LeavesBehind bool
}

// Read returns the versions of the numbered files in fsys, in order.
func Read(fsys fs.FS) ([]Version, error) {
	names, err := fs.Glob(fsys, "[0-9]*.sql")
	if err != nil {
		return nil, err
	}
	slices.SortFunc(names, func(a, b string) int { return strings.Compare(sortKey(a), sortKey(b)) })
	var all []Version
	for _, name := range names {
		v, err := readFile(fsys, name)
		switch last := len(all) - 1; {
		case err != nil:
			return nil, fmt.Errorf("migration %s: %w", name, err)
		case last < 0 || all[last].Number != v.Number:
			all = append(all, v)
		case v.Alone || all[last].Alone:
			return nil, fmt.Errorf("migration %s: a file marked NO TRANSACTION needs a number of its own", name)
		default:
			all[last].add(v)
		}
	}
	return all, nil
}

func sortKey(file string) string {
	if strings.HasSuffix(file, Cleanup) {
		return strings.Replace(file, "_", "~~", 1)
	}
	return strings.Replace(file, Generated, "~", 1)
}

func (v *Version) add(part Version) {
	v.Name += ", " + part.Name
	v.Files = append(v.Files, part.Files...)
	v.LeavesBehind = v.LeavesBehind || part.LeavesBehind
	v.Up += "\n\n" + part.Up
	v.Down = part.Down + "\n\n" + v.Down
}

// The files hold megabytes, which every node reads as it starts. So a pattern is tried on few lines, or begins with a literal to skip to.
var (
	annotation  = regexp.MustCompile(`^--\s*\+(?i:goose)\s+(.*?)\s*$`)
	oldestBuild = regexp.MustCompile(`set\s+oldest_build\s*=\s*(\w*)`)
)

func readFile(fsys fs.FS, file string) (Version, error) {
	version, err := goose.NumericComponent(file)
	if err != nil {
		return Version{}, err
	}
	text, err := fs.ReadFile(fsys, file)
	if err != nil {
		return Version{}, err
	}
	_, name, _ := strings.Cut(strings.TrimSuffix(file, ".sql"), "_")
	v := Version{Number: version, Name: name, Files: []string{file}}

	var heading, up, down strings.Builder
	section := &heading
	// A checkout may have CRLF line ends, which must not reach function bodies.
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\r\n", "\n")) {
		var match []string
		if strings.HasPrefix(line, "--") {
			match = annotation.FindStringSubmatch(line)
		}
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
			v.Alone = true
		case "statementbegin", "statementend":
		default:
			return Version{}, fmt.Errorf("unknown annotation %q", match[1])
		}
	}
	v.Up, v.Down = strings.TrimSpace(up.String()), strings.TrimSpace(down.String())
	if set := oldestBuild.FindStringSubmatch(strings.ToLower(v.Up)); set != nil {
		if set[1] != strconv.FormatInt(version, 10) || v.Alone {
			return Version{}, fmt.Errorf("it may set oldest_build only to its own number, %d, and only in a transaction", version)
		}
		v.LeavesBehind = true
	}
	return v, nil
}

// FileName returns the name of a version's file that ends a given way.
func FileName(number int64, ending string) string { return fmt.Sprintf("%05d%s", number, ending) }
