package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const parentsVariable = "$parents"

// mapping is a compiled jq program. It sees neither the environment nor any file.
type mapping struct {
	key         string
	code        *gojq.Code
	usesParents bool
}

// mappingError says that a mapping cannot work on this value, however often it is tried.
type mappingError struct{ error }

// compile returns nil for a program that changes nothing.
func compile(key, program string) (*mapping, error) {
	if program = strings.TrimSpace(strings.TrimPrefix(program, "\ufeff")); program == "" || program == "." {
		return nil, nil
	}
	query, err := gojq.Parse(program)
	if err != nil {
		return nil, fmt.Errorf("%s is not a jq program: %w", key, err)
	}
	m := &mapping{key: key, usesParents: key == "map_input" && strings.Contains(program, parentsVariable)}
	var variables []string
	if m.usesParents {
		variables = []string{parentsVariable}
	}
	if m.code, err = gojq.Compile(query, gojq.WithVariables(variables)); err != nil {
		return nil, fmt.Errorf("%s is not a jq program: %w", key, err)
	}
	return m, nil
}

// apply runs the program on the first document. Any others are its variables.
func (m *mapping) apply(ctx context.Context, documents ...json.RawMessage) (json.RawMessage, error) {
	mapped, err := m.run(ctx, documents)
	if err == nil {
		return mapped, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, &mappingError{fmt.Errorf("%s: %w", m.key, err)}
}

func (m *mapping) run(ctx context.Context, documents []json.RawMessage) (json.RawMessage, error) {
	values := make([]any, len(documents))
	for i, document := range documents {
		if len(document) == 0 {
			continue
		}
		decoder := json.NewDecoder(bytes.NewReader(document))
		decoder.UseNumber()
		if err := decoder.Decode(&values[i]); err != nil {
			return nil, err
		}
	}
	results := m.code.RunWithContext(ctx, values[0], values[1:]...)
	value, ok := results.Next()
	if !ok {
		return nil, errors.New("the program gave no value")
	}
	if err, ok := value.(error); ok {
		return nil, err
	}
	if second, more := results.Next(); more {
		if err, ok := second.(error); ok {
			return nil, err
		}
		return nil, errors.New("the program gave more than one value: wrap it in [ ] to get an array")
	}
	return gojq.Marshal(value)
}

func (e *Executor) mapInput(ctx context.Context, task routing.Task) (routing.Task, error) {
	if e.input == nil {
		return task, nil
	}
	documents := []json.RawMessage{task.Input}
	if e.input.usesParents {
		parents, err := encodeParents(ctx, task)
		if err != nil {
			return task, err
		}
		documents = append(documents, parents)
	}
	var err error
	task.Input, err = e.input.apply(ctx, documents...)
	return task, err
}

func encodeParents(ctx context.Context, task routing.Task) (json.RawMessage, error) {
	if task.Parents == nil {
		return json.RawMessage("[]"), nil
	}
	parents, err := task.Parents(ctx)
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]routing.Parent{}, parents...))
}

// mapOutput maps a success's output. An output that breaks the mapping or could
// not be stored turns any outcome into Failed.
func (e *Executor) mapOutput(ctx context.Context, o outcome.Outcome, limit int) (outcome.Outcome, error) {
	if success, ok := o.(outcome.Success); ok && e.output != nil && readable(success.Output, limit) == nil {
		mapped, err := e.output.apply(ctx, success.Output)
		if broken, ok := errors.AsType[*mappingError](err); ok {
			return outcome.Fail(broken.Error()), nil
		} else if err != nil {
			return nil, err
		}
		o = outcome.Success{Output: mapped}
	}
	if err := storable(o.Record().Output, limit); err != nil {
		return outcome.Fail("the output cannot be stored: " + err.Error()), nil
	}
	return o, nil
}
