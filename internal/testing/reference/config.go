package reference

import (
	"context"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// configPage describes the keys of [config.Config], whose source is in dir.
func configPage(ctx context.Context, pool *pgxpool.Pool, dir string) (string, error) {
	comments, err := fieldComments(dir)
	if err != nil {
		return "", err
	}
	c, err := defaults(ctx, pool)
	if err != nil {
		return "", err
	}
	p := &keys{comments: comments}
	p.section("", "", reflect.ValueOf(*c))
	return p.done()
}

// fieldComments returns the comment on each field of a package's structs, by "Type.Field".
func fieldComments(dir string) (map[string]string, error) {
	names, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	comments := map[string]string{}
	for _, name := range names {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.TypeSpec)
			if !ok {
				continue
			}
			for node := range ast.Preorder(spec) {
				if field, ok := node.(*ast.Field); ok && len(field.Names) > 0 {
					comments[spec.Name.Name+"."+field.Names[0].Name] = oneLine(field.Doc.Text())
				}
			}
		}
	}
	return comments, nil
}

// defaults returns a configuration with what the product fills in, and one entry in the lists that have defaults.
func defaults(ctx context.Context, pool *pgxpool.Pool) (*config.Config, error) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	c, err := config.Load(flags)
	if err != nil {
		return nil, err
	}
	policy, w := outcome.Policy{}.WithDefaults(), routing.Worker{}.WithDefaults(nil)
	c.Capabilities = []config.Capability{{
		OnDecline: policy.OnDecline, OnFailure: policy.OnFailure, OnExpired: policy.OnExpired, OnError: policy.OnError,
		MaxRerouteAttempts: policy.MaxRerouteAttempts, Strategy: routing.Priority,
	}}
	c.Workers = []config.Worker{{
		Weight: w.Weight, Concurrency: w.Concurrency, Timeout: w.Timeout, Retry: config.Retry(w.Retry), Outage: &config.Outage{Wait: &w.Outage.Wait},
	}}
	if _, err := pool.Exec(ctx, `select sluice.define_schedule('plain', 'work', every => '1 hour')`); err != nil {
		return nil, err
	}
	c.Schedules = make([]config.Schedule, 1)
	r, s := &c.Retention, &c.Schedules[0]
	return c, pool.QueryRow(ctx, `
		select keep_succeeded, keep_faulted, keep_cancelled, keep_audit, tenant, input, zone, misfire, overlap, priority
		from sluice.setting, sluice.schedules`,
	).Scan(&r.Succeeded, &r.Faulted, &r.Cancelled, &r.Audit, &s.Tenant, &s.Input, &s.Zone, &s.Misfire, &s.Overlap, &s.Priority)
}

// keys is the page of a configuration.
type keys struct {
	page
	comments map[string]string
}

// section adds a table of the keys of a struct, and then a section for each key that has keys itself.
func (p *keys) section(path, about string, defaults reflect.Value) {
	var rows [][]string
	var inner []func()
	for field, value := range defaults.Fields() {
		key, ok := field.Tag.Lookup("yaml")
		if !ok {
			continue
		}
		full := strings.TrimPrefix(path+"."+key, ".")
		meaning := p.described("the key "+full, p.comments[defaults.Type().Name()+"."+field.Name])
		if entry := entryOf(value); hasKeys(entry.Type()) {
			if value.Kind() == reflect.Slice {
				meaning = "A list. " + meaning
			}
			inner = append(inner, func() { p.section(full, meaning, entry) })
			continue
		}
		meaning, preset := splitDefault(meaning, value)
		rows = append(rows, []string{code(key), form(field), preset, meaning})
	}
	if path != "" {
		p.block("%s %s", strings.Repeat("#", 2+strings.Count(path, ".")), path)
	}
	p.block("%s", about)
	p.table(rows, "Key", "Value", "Default", "Meaning")
	for _, add := range inner {
		add()
	}
}

// entryOf returns what a pointer points to, or the first of a list, or the zero value where there is none.
func entryOf(v reflect.Value) reflect.Value {
	switch kind := v.Kind(); {
	case kind == reflect.Pointer && !v.IsNil():
		return v.Elem()
	case kind == reflect.Slice && v.Len() > 0:
		return v.Index(0)
	case kind == reflect.Pointer || kind == reflect.Slice:
		return reflect.Zero(v.Type().Elem())
	default:
		return v
	}
}

func hasKeys(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t.Field(t.NumField()-1).Tag.Get("yaml") != ""
}

// splitDefault takes a key's default from the end of its comment, or else from its value.
func splitDefault(comment string, value reflect.Value) (meaning, preset string) {
	if meaning, ok := strings.CutSuffix(comment, " Required."); ok {
		return meaning, "required"
	}
	if meaning, preset, ok := strings.Cut(comment, " Default: "); ok {
		return meaning, strings.TrimSuffix(preset, ".")
	}
	if value.Kind() == reflect.Pointer {
		value = entryOf(value)
	}
	switch v := value.Interface().(type) {
	case bool:
		return comment, code(v)
	case json.RawMessage:
		return comment, code(string(v))
	case time.Duration:
		if v != 0 {
			return comment, code(strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(v.String()))
		}
	}
	if value.IsZero() {
		return comment, ""
	}
	return comment, code(value)
}

// form says how a key's value is written.
func form(field reflect.StructField) string {
	t, prefix := field.Type, ""
	if t == reflect.TypeFor[json.RawMessage]() {
		return "any"
	}
	if t.Kind() == reflect.Slice {
		t, prefix = t.Elem(), "list of "
	} else if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if words := field.Tag.Get("check"); words != "" && t.Kind() == reflect.String {
		return prefix + oneOf(strings.Split(words, "|"))
	}
	switch t.Name() {
	case "Duration", "Time", "Rate", "Date":
		return prefix + strings.ToLower(t.Name())
	case "bool":
		return "boolean"
	case "int":
		return prefix + "integer"
	case "":
		return "map"
	default:
		return prefix + "text"
	}
}
