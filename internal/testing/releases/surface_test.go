//go:build peers

package releases

import (
	"bytes"
	"go/types"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/sluice/sluice/internal/server/config"
)

// load returns a build's packages by import path, but for its programs and its tests' own.
func (b build) load(t *testing.T) map[string]*types.Package {
	t.Helper()
	loaded, err := packages.Load(&packages.Config{Dir: b.source, Mode: packages.NeedName | packages.NeedTypes}, "./...")
	must(t, err)
	if packages.PrintErrors(loaded) > 0 {
		t.Fatalf("the packages of %s do not compile", b.name)
	}
	all := map[string]*types.Package{}
	for _, p := range loaded {
		if p.Name != "main" {
			all[p.PkgPath] = p.Types
		}
	}
	return all
}

func TestGoAPIAndConfigKeysOfAReleaseAreStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		then, now := release.load(t), present.load(t)
		manual := release.manual(t)
		for _, change := range apidiff.ModuleChanges(public(then), public(now)).Changes {
			subject, _, _ := strings.Cut(change.Message, ": ")
			if !change.Compatible && manual.promisesGo(subject) && !onlyInternalTypesMoved(change.Message) && !onlyGainedOptions(change.Message) {
				t.Error(change.Message)
			}
		}
		release.kept(t, configKeys(then), configKeys(now), "workers.retry.max_attempts")
	})
}

func public(all map[string]*types.Package) *apidiff.Module {
	module := &apidiff.Module{Path: "github.com/sluice/sluice"}
	for path, p := range all {
		if !strings.Contains(path+"/", "/internal/") {
			module.Packages = append(module.Packages, p)
		}
	}
	return module
}

// onlyInternalTypesMoved recognises a change that no program outside the module can see, since none can name such a type.
func onlyInternalTypesMoved(message string) bool {
	message = regexp.MustCompile(`/internal/(\w+/)*`).ReplaceAllString(message, "/internal/")
	change := regexp.MustCompile(`: changed from (.*/internal/.*) to (.*)$`).FindStringSubmatch(message)
	return change != nil && change[1] == change[2]
}

// onlyGainedOptions reports whether a function has gained a variadic last argument and nothing else, so that every call still compiles.
func onlyGainedOptions(message string) bool {
	change := regexp.MustCompile(`: changed from (func.*) to (func.*), \.\.\.\w+Option(\).*)$`).FindStringSubmatch(message)
	return change != nil && change[1] == change[2]+change[3]
}

func configKeys(all map[string]*types.Package) facts {
	keys := facts{}
	var walk func(prefix string, t types.Type)
	walk = func(prefix string, t types.Type) {
		switch t := t.Underlying().(type) {
		case interface{ Elem() types.Type }:
			walk(prefix, t.Elem())
		case *types.Struct:
			for i := range t.NumFields() {
				if key, _, _ := strings.Cut(reflect.StructTag(t.Tag(i)).Get("yaml"), ","); key != "" {
					keys[prefix+key] = true
					walk(prefix+key+".", t.Field(i).Type())
				} else if t.Field(i).Embedded() {
					walk(prefix, t.Field(i).Type())
				}
			}
		}
	}
	for _, p := range all {
		if p.Name() == "config" {
			walk("", p.Scope().Lookup("Config").Type())
		}
	}
	return keys
}

func TestReleasesConfigWithEveryKeyIsStillValid(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		file, err := output(exec.Command("find", release.source, "-path", "*/config/testdata/full.yaml"))
		must(t, err)
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		config.AddFlags(flags)
		must(t, flags.Set("config", string(bytes.TrimSpace(file))))
		c, err := config.Load(flags)
		must(t, err)
		if len(c.Workers) == 0 {
			t.Errorf("no worker was read from %q", file)
		}
	})
}

func TestCommandsAndFlagsOfAReleaseAreStillThere(t *testing.T) {
	now := facts{} // The first release's test fills it.
	eachRelease(t, func(t *testing.T, release build) {
		then := facts{}
		for program := range programs {
			release.readHelp(t, then, program)
			if !now[program] {
				present.readHelp(t, now, program)
			}
		}
		// This default holds only for a group, so the help tells of it in words. obeysCommands tests it.
		now[`scheduler jobs cancel --tenant VALUE (default "default")`] = now["scheduler jobs cancel --tenant VALUE"]
		release.kept(t, then, now, "migrate down --destroy-jobs")
	})
}

var (
	subcommandLine = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) +[A-Z]`)
	flagLine       = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?( \(default [^)]*\))?$`)
)

// readHelp adds a command, its flags and all below it.
func (b build) readHelp(t *testing.T, found facts, words ...string) {
	path := strings.Join(words, " ")
	found[path] = true
	_, help, _ := strings.Cut(string(b.run(t, words[0], slices.Concat(words[1:], []string{"--help"})...)), "Usage:\n")
	for _, flag := range flagLine.FindAllStringSubmatch(help, -1) {
		short, long, value, byDefault := flag[1], flag[2], flag[3], flag[4]
		if value != "" {
			value = " VALUE"
		}
		found[path+" "+long+value+byDefault] = true
		if short != "" {
			found[path+" "+short+" is "+long] = true
		}
	}
	for _, sub := range subcommandLine.FindAllStringSubmatch(help, -1) {
		if sub[1] != words[0] {
			b.readHelp(t, found, append(slices.Clone(words), sub[1])...)
		}
	}
}

func TestPublicSQLOfAReleaseIsStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		s := newSite(t, release)
		everyone := s.addRole("everyone")
		s.exec(`call sluice.grant_profile('producer', $1)`, everyone)
		s.exec(`call sluice.grant_profile('operator', $1)`, everyone)
		then := s.publicSQL(everyone)
		s.migrate(present)
		release.kept(t, then, s.publicSQL(everyone), "column 1 of jobs is id bigint")
	})
}

// publicSQL describes the functions and views that a role may use, and what the owner is told to use.
// A function may gain arguments at its end, with defaults, and no overload, which can make calls ambiguous.
func (s *site) publicSQL(role string) facts {
	return query[facts](s, `
		with routine as (
			select p.*, count(*) over (partition by proname) as overloads from pg_proc p
			where pronamespace = 'sluice'::regnamespace
			  and (has_function_privilege($1, oid, 'execute') or proname in ('grant_profile', 'revoke_profiles')))
		select jsonb_object_agg(fact, true) from (
		select format('%s has %s forms and needs %s arguments', proname, overloads, pronargs - pronargdefaults) from routine
		union all
		select format('argument %s of %s is %s', a.place, proname, a.text)
		from routine, string_to_table(pg_get_function_arguments(oid), ', ') with ordinality a (text, place)
		union all
		select format('result %s of %s is %s', r.place, proname, r.text)
		from routine, string_to_table(rtrim(pg_get_function_result(oid), ')'), ', ') with ordinality r (text, place)
		union all
		select format('column %s of %s is %s %s', a.attnum, c.relname, a.attname, format_type(a.atttypid, a.atttypmod))
		from pg_class c join pg_attribute a on a.attrelid = c.oid and a.attnum > 0
		where c.relnamespace = 'sluice'::regnamespace
		  and (c.relkind = 'v' and has_table_privilege($1, c.oid, 'select') or c.relname = 'setting')) f (fact)`, role)
}
