package main

import (
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/migrations/internal/source"
)

// A definition is a function, procedure or view as migrations/sql has it: the comment above
// its CREATE, that statement, and whatever follows it, such as its COMMENT ON.
type definition struct{ kind, name, file, text string }

var creation = regexp.MustCompile(`(?im)^((?:--.*\n)*)create (?:or replace )?((function|procedure|view) sluice\.(\w+))`)

// readHome returns the definitions of every area, as statements that replace what is there.
func readHome(home fs.FS) ([]definition, error) {
	files, err := fs.Glob(home, "*/*.sql")
	if err != nil || len(files) == 0 {
		return nil, errors.Join(errors.New("migrations/sql is not here: run this from the repository's root"), err)
	}
	var all []definition
	for _, file := range files {
		content, err := fs.ReadFile(home, file)
		if err != nil {
			return nil, err
		}
		found, err := split(file, strings.NewReplacer("\r\n", "\n", "\ufeff", "").Replace(string(content)))
		if err != nil {
			return nil, err
		}
		for _, d := range found {
			if i := slices.IndexFunc(all, func(other definition) bool { return other.name == d.name }); i >= 0 {
				return nil, fmt.Errorf("sluice.%s is in %s and in %s: an overload makes calls ambiguous, so give each its own name", d.name, all[i].file, file)
			}
			all = append(all, d)
		}
	}
	return all, nil
}

var commentsOnly = regexp.MustCompile(`^(\s|--.*)*$`)

func split(file, text string) ([]definition, error) {
	var found []definition
	for _, at := range slices.Backward(creation.FindAllStringSubmatchIndex(text, -1)) {
		group := func(n int) string { return text[at[2*n]:at[2*n+1]] }
		found = append(found, definition{
			kind: strings.ToLower(group(3)), name: strings.ToLower(group(4)), file: file,
			text: group(1) + "create or replace " + strings.TrimSpace(text[at[4]:]),
		})
		text = text[:at[0]]
	}
	if !commentsOnly.MatchString(text) {
		return nil, fmt.Errorf("%s has a statement before its first `create function sluice.NAME`, procedure or view: put tables in a numbered file", file)
	}
	slices.Reverse(found)
	return found, nil
}

// tablesOf hides the files of a version that come after its changes to tables.
type tablesOf struct {
	fs.FS
	number int64
}

func (t tablesOf) Glob(pattern string) ([]string, error) {
	names, err := fs.Glob(t.FS, pattern)
	return slices.DeleteFunc(names, func(name string) bool {
		return strings.HasPrefix(name, source.FileName(t.number, "_")) && (strings.HasSuffix(name, source.Generated) || strings.HasSuffix(name, source.Cleanup))
	}), err
}
