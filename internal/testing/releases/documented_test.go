//go:build peers

package releases

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A manual is the text of a release's user docs and examples. Only the names that it shows are promised.
type manual string

func (b build) manual(t *testing.T) manual {
	t.Helper()
	source := os.DirFS(b.source)
	var text strings.Builder
	must(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		forUsers := path.Base(name) == "README.md" || strings.HasPrefix(name, "examples/") || strings.HasPrefix(name, "docs/") && path.Ext(name) == ".md"
		if err != nil || entry.IsDir() || !forUsers || name == "docs/architecture.md" {
			return err
		}
		page, err := fs.ReadFile(source, name)
		text.Write(page)
		return err
	}))
	return manual(text.String())
}

func (m manual) shows(name string) bool {
	return regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(name) + `\b`).MatchString(string(m))
}

// compoundName matches flags and the names that are no plain word, which any manual would have.
var compoundName = regexp.MustCompile(`--[\w-]+|\w+_\w+`)

func (m manual) promises(fact string) bool {
	return !slices.ContainsFunc(compoundName.FindAllString(fact, -1), func(name string) bool { return !m.shows(name) })
}

// promisesGo takes what apidiff reports on, such as "./jobs.Request.Key", "./jobs.(*Client).Enqueue" or "package example.com/flow".
// A member counts if its own name is shown, since a program need not name its type.
func (m manual) promisesGo(subject string) bool {
	if importPath, ok := strings.CutPrefix(subject, "package "); ok {
		return m.shows(importPath)
	}
	subject, _, _ = strings.Cut(subject, ", method set of ")
	parts := strings.Split(path.Base(subject), ".")
	if !strings.Contains(subject, "/") {
		parts = slices.Insert(parts, 0, "sluice")
	}
	if len(parts) > 2 {
		return m.shows(parts[len(parts)-1])
	}
	return m.shows(strings.Join(parts, "."))
}

// facts are what a build offers, a line of text for each.
type facts map[string]bool

// kept reports each fact that a release promises and that no longer holds. The sample is
// one that must be among them, since an empty list would pass.
func (b build) kept(t *testing.T, then, now facts, sample string) {
	t.Helper()
	manual := b.manual(t)
	if !then[sample] || !manual.promises(sample) {
		t.Errorf("%q is not promised, of the release's %q", sample, slices.Sorted(maps.Keys(then)))
	}
	for _, fact := range slices.Sorted(maps.Keys(then)) {
		if !now[fact] && manual.promises(fact) {
			t.Errorf("gone or changed: %s", fact)
		}
	}
}

func TestOnlyTheGoNamesThatTheDocsShowArePromised(t *testing.T) {
	const docs manual = "Call sluice.New, and then jobs.NewClient(pool).Enqueue. Import example.com/flow."
	for subject, want := range map[string]bool{
		"New": true, "./jobs.NewClient": true, "./jobs.(*Client).Enqueue": true, "package example.com/flow": true,
		"Old": false, "./jobs.New": false, "./jobs.(*Client).Drop": false, "package example.com/executor": false,
	} {
		if got := docs.promisesGo(subject); got != want {
			t.Errorf("%s is promised: %t", subject, got)
		}
	}
}
