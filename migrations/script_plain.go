package migrations

import (
	"slices"
	"strings"
	"text/template"

	"github.com/riverqueue/river/rivermigrate"

	"github.com/sluice/sluice/migrations/internal/source"
)

// plainScript is what [PlainScript] prints. A block is one statement, so it is all or nothing
// whether or not the tool opens a transaction, and the tool's parser sees nothing of what is in it.
var plainScript = template.Must(template.New("plain").Parse(scriptParts + `-- Takes the schema sluice from version {{.From}} to {{.Latest}}. Run it as the schema's owner, with any migration tool.
{{range .Blocks}}{{with .After}}
-- Version {{.Number}}: {{.Name}}. This cannot run in a transaction: tell the tool to open none for this file.
{{.Up}}
{{end}}
do $sluice$
declare
    found_version bigint := 0;
    usual_wait    text := current_setting('lock_timeout');
begin
    if not pg_try_advisory_xact_lock(` + lockKey + `) then
        raise 'another migration is running: wait for it to end';
    end if;
{{template "check version" .}}
    ` + limitLockWait + `;
{{- with .After}}
    {{template "record version" .Number}}
{{- end}}
{{- if .River}}

    if to_regclass('sluice.river_migration') is not null then
        raise 'an earlier migration stopped within version 1: finish it with migrate up';
    end if;
    execute $version$
{{template "create schema"}}
$version$;

    -- Version 1: river. Its statements come from River, under the Mozilla Public License 2.0.
{{- range .River}}
    execute $version$
{{template "river step" .}}
$version$;
{{- end}}
    {{template "record version" 1}}
{{- end}}
{{- range .Steps}}

    -- Version {{.Number}}: {{.Name}}
    execute $version$
{{.Up}}
$version$;
    {{template "record version" .Number}}
{{- end}}

    perform set_config('lock_timeout', usual_wait, true);
end $sluice$;
{{end}}`))

// PlainScript is [Script] without psql's commands, for Flyway and its kind. It is a single
// statement, which may run inside the tool's transaction or outside any.
func PlainScript(from int64) (string, error) {
	return plainScriptOf(sources(), from)
}

// A block is versions that share a transaction.
type block struct {
	plan
	// After, if set, is a version that needs to be outside any transaction, and comes just before.
	After *source.Version
}

func plainScriptOf(sources []source.Version, from int64) (string, error) {
	whole, err := planOf(sources, from)
	if err != nil {
		return "", err
	}
	blocks := []block{{plan: plan{From: from, River: inOneTransaction(whole.River)}}}
	for _, step := range whole.Steps {
		if step.Alone {
			blocks = append(blocks, block{plan{From: from}, &step})
		} else {
			last := &blocks[len(blocks)-1]
			last.Steps = append(last.Steps, step)
		}
		from = step.Number
	}
	var out strings.Builder
	err = plainScript.Execute(&out, struct {
		plan
		Blocks []block
	}{whole, blocks})
	return out.String(), err
}

// inOneTransaction lets River's steps share a transaction. One adds the state "pending" and a
// later one uses it, which PostgreSQL refuses until the addition has committed. So the type is
// made with that state, and the addition finds nothing to do.
func inOneTransaction(steps []rivermigrate.Migration) []rivermigrate.Migration {
	steps = slices.Clone(steps)
	for i, step := range steps {
		steps[i].SQLUp = strings.Replace(step.SQLUp, "  'discarded',\n  'retryable',", "  'discarded',\n  'pending',\n  'retryable',", 1)
	}
	return steps
}
