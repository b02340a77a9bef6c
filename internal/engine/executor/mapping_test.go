package executor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

var echo = backend{answer: func(ctx context.Context, task routing.Task) (routing.Reply, error) {
	return succeeds(string(task.Input))(ctx, task)
}}

func TestMappingKeepsEveryDigitAndFailsWhenBroken(t *testing.T) {
	t.Setenv("DATABASE_URL", "hush")
	const numbers = `[9007199254740993,123456789012345678901234567890,0.1234567890123456789012345,1.10]`
	for _, c := range []struct{ program, input, want string }{
		{".n", `{"n":` + numbers + `}`, "success: " + numbers},
		{"map({n: .}) | map(.n)", numbers, "success: " + numbers},
		{".[:2] | map(. + 1)", numbers, "success: [9007199254740994,123456789012345678901234567891]"},
		{"tojson | fromjson", numbers, "success: " + numbers},
		{"{a: .}\r\n", ``, `success: {"a":null}`},
		{"\ufeff.a", `{"a":1}`, `success: 1`},
		{"[env, $ENV]", `{}`, "success: [{},{}]"},
		{".a.b", `{"a":1}`, "failed: KEY: expected an object"},
		{`error("no total")`, `{}`, "failed: KEY: error: no total"},
		{"empty", `{}`, "failed: KEY: the program gave no value"},
		{".[]", `[1,2]`, "failed: KEY: the program gave more than one value"},
		{`1, error("second")`, `{}`, "failed: KEY: error: second"},
		{`"a\u0000"`, `{}`, "failed: the output cannot be stored: it holds a NUL"},
		{"@base64d", `"Y2Fm6Q=="`, "failed: KEY: the program gave a string that is not valid UTF-8"},
		{"[.]", `"cut \ud83d"`, `failed: KEY: the program was given \ud83d, half of a surrogate pair`},
		{"[.]", `"\ud83d\ude00 \ufffd \\ufffd"`, "success: [\"😀 \uFFFD \\\\ufffd\"]"},
		{`"x" * 300`, `{}`, "failed: the output cannot be stored: it is over the limit of 200"},
	} {
		for key, w := range map[string]routing.Worker{"map_input": {MapInput: c.program}, "map_output": {MapOutput: c.program}} {
			starts(t, tell(newExecutor(t, w).Execute(t.Context(), echo, newTask(c.input))), strings.Replace(c.want, "KEY", key, 1))
		}
	}
}

func TestMappingThatDoesNotCompileIsNamed(t *testing.T) {
	for _, c := range []struct {
		worker routing.Worker
		key    string
	}{
		{routing.Worker{MapInput: "{a:"}, "map_input"},
		{routing.Worker{MapInput: `import "secrets" as s; .`}, "map_input"},
		{routing.Worker{MapOutput: "nosuch"}, "map_output"},
		{routing.Worker{MapOutput: "$parents"}, "map_output"},
	} {
		_, err := executor.New(c.worker)
		starts(t, fmt.Sprint(err), c.key+" is not a jq program")
	}
}

func TestEndlessMappingIsExpired(t *testing.T) {
	task := newTask(`{}`)
	task.Deadline = time.Now().Add(20 * time.Millisecond)
	starts(t, tell(newExecutor(t, routing.Worker{MapInput: "until(false; .)"}).Execute(t.Context(), echo, task)), expired)
}

func TestParentsAreLoadedOnlyForAMappingThatReadsThem(t *testing.T) {
	reads, task := newExecutor(t, routing.Worker{MapInput: "$parents | map(.output)"}), newTask(`{}`)
	starts(t, tell(reads.Execute(t.Context(), echo, task)), "success: []")

	task.Parents = func(context.Context) ([]routing.Parent, error) {
		return []routing.Parent{{Output: json.RawMessage(`9007199254740993`)}, {}}, nil
	}
	starts(t, tell(reads.Execute(t.Context(), echo, task)), "success: [9007199254740993,null]")

	task.Parents = func(context.Context) ([]routing.Parent, error) { return nil, nil }
	starts(t, tell(reads.Execute(t.Context(), echo, task)), "success: []")

	task.Parents = func(context.Context) ([]routing.Parent, error) { return nil, errors.New("no database") }
	starts(t, tell(reads.Execute(t.Context(), echo, task)), "error: no database")
	starts(t, tell(newExecutor(t, routing.Worker{MapInput: "[.]"}).Execute(t.Context(), echo, task)), "success: [{}]")
}

func TestPartialOutputIsNotMapped(t *testing.T) {
	declined := outcome.Declined{Output: json.RawMessage(`[1]`)}
	starts(t, tell(newExecutor(t, routing.Worker{MapOutput: ".total"}).Conclude(t.Context(), newTask(`{}`), declined)), "declined: [1]")
}

func TestUnstorableOutputIsFailedWithItsCauseMappedOrNot(t *testing.T) {
	const failed = "failed: the output cannot be stored: it "
	for output, want := range map[string]string{
		`"a\u0000"`:                          failed + "holds a NUL",
		`"\\\u0000"`:                         failed + "holds a NUL",
		`"\\u0000"`:                          `success: "\\u0000"`,
		"\"caf\xe9\"":                        failed + "is not valid UTF-8",
		`{"a":`:                              failed + "is not valid JSON",
		`1 2`:                                failed + "is not valid JSON",
		`"` + strings.Repeat("x", 198) + `"`: "success",
		`"` + strings.Repeat("x", 199) + `"`: failed + "is over the limit of 200",
	} {
		for _, program := range []string{"", "[.][0]"} {
			starts(t, tell(newExecutor(t, routing.Worker{MapOutput: program}).Execute(t.Context(), echo, newTask(output))), want)
		}
	}
}

func TestHalfASurrogatePairIsFailed(t *testing.T) {
	const failed = "failed: the output cannot be stored: it holds "
	for output, want := range map[string]string{
		`"\uD83D"`:       failed + `\ud83d, half`,
		`"\ude00\ud83d"`: failed + `\ude00, half`,
		`"\ud83d\u0041"`: failed + `\ud83d, half`,
		`"\ud83d\ude00"`: "success",
		`"\\ud83d"`:      "success",
	} {
		starts(t, tell(newExecutor(t, routing.Worker{}).Execute(t.Context(), echo, newTask(output))), want)
	}
}

func TestMappingMayDropWhatCannotBeStored(t *testing.T) {
	e := newExecutor(t, routing.Worker{MapOutput: ".total"})
	starts(t, tell(e.Execute(t.Context(), echo, newTask(`{"raw":"\u0000 \ud83d","total":42}`))), "success: 42")
}
