package main

import (
	"log"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// TestMain does for the manual's tests what its reader does by hand.
func TestMain(m *testing.M) {
	url, err := pgtest.ServerURL()
	if err == nil {
		err = os.Setenv("DATABASE_URL", url)
	}
	if err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func TestAFirstProgramNeedsFourOfSluicesPackages(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorials/go.md")
	if err != nil {
		t.Fatal(err)
	}
	var imported []string
	for _, match := range regexp.MustCompile(`"github.com/sluice/(sluice[^"]*)"`).FindAllStringSubmatch(string(page), -1) {
		if name := match[1]; name != "sluice/server" && name != "sluice/sluicetest" {
			imported = append(imported, name)
		}
	}
	slices.Sort(imported)
	if got, want := slices.Compact(imported), []string{"sluice", "sluice/job", "sluice/jobs", "sluice/migrations"}; !slices.Equal(got, want) {
		t.Errorf("the tutorial imports %q, want %q", got, want)
	}
}

func TestTheManualShowsTheseFilesWhole(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorials/go.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"welcome.go", "signup.go", "main.go", "welcome_test.go"} {
		if code, err := os.ReadFile(name); err != nil || !strings.Contains(string(page), "```go\n"+string(code)+"```\n") {
			t.Errorf("docs/tutorials/go.md does not show %s as it is (%v)", name, err)
		}
	}
}
