// Package manual checks that whatever points into the documentation finds its page and heading.
package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	repository = os.DirFS("../../..")

	fenced    = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inline    = regexp.MustCompile("`[^`\n]*`")
	link      = regexp.MustCompile(`\]\(([^)\s:]+)\)`) // Without a colon, it is no URL.
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug = regexp.MustCompile(`[^\pL\pN _-]`)
	pageName  = regexp.MustCompile(`\bdocs/[\w/-]+\.md(#[\w-]+)?`)
)

func TestEveryLinkFindsItsFileAndHeading(t *testing.T) {
	for _, page := range files(t, ".md") {
		for _, target := range links(t, page) {
			if err := find(t, target); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}

func TestEveryPageThatASourceNamesExists(t *testing.T) {
	for _, source := range files(t, ".go", ".sql", ".py", ".java", ".yaml", ".yml", ".html", ".toml") {
		for _, target := range pageName.FindAllString(read(t, source), -1) {
			if err := find(t, target); err != nil {
				t.Errorf("%s: %v", source, err)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	const index = "docs/README.md"
	listed := links(t, index)
	if len(listed) == 0 {
		t.Fatal("found no link in", index)
	}
	for _, page := range files(t, ".md") {
		if strings.HasPrefix(page, "docs/") && page != index && !slices.Contains(listed, page) {
			t.Errorf("%s does not list %s", index, page)
		}
	}
}

// links returns where a page's links lead, as paths from the repository's root with any anchor.
func links(t *testing.T, page string) (targets []string) {
	t.Helper()
	prose := inline.ReplaceAllString(fenced.ReplaceAllString(read(t, page), ""), "")
	for _, match := range link.FindAllStringSubmatch(prose, -1) {
		if target := match[1]; strings.HasPrefix(target, "#") {
			targets = append(targets, page+target)
		} else {
			targets = append(targets, path.Join(path.Dir(page), target))
		}
	}
	return targets
}

// find looks for a file, and for a heading to which GitHub would give the anchor.
func find(t *testing.T, target string) error {
	t.Helper()
	file, anchor, anchored := strings.Cut(target, "#")
	if _, err := fs.Stat(repository, file); err != nil || !anchored {
		return err
	}
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, file), ""), -1) {
		if strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return nil
		}
	}
	return fmt.Errorf("%s has no heading for #%s", file, anchor)
}

// files leaves out what tools have built or installed.
func files(t *testing.T, extensions ...string) (names []string) {
	t.Helper()
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		switch base := path.Base(name); {
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base[0] == '.' || slices.Contains([]string{"node_modules", "site-packages", "target", "dist"}, base)):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains(extensions, path.Ext(name)):
			names = append(names, name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
