package executor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/itchyny/gojq"

	"github.com/sluice/sluice/internal/engine/memory"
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

// apply runs the program on a document, once there is room in memory to decode it and the parents.
func (m *mapping) apply(ctx context.Context, document json.RawMessage, parents []routing.Parent) (json.RawMessage, error) {
	size := len(document)
	for _, parent := range parents {
		size += len(parent.Output)
	}
	done, err := memory.Decoding.Take(ctx, int64(size))
	if err != nil {
		return nil, err
	}
	defer done()

	mapped, err := m.run(ctx, document, parents)
	if err == nil {
		err = unaltered(document, mapped)
	}
	if err == nil {
		return mapped, nil
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return nil, m.broken(err)
}

func (m *mapping) broken(err error) error { return &mappingError{fmt.Errorf("%s: %w", m.key, err)} }

func (m *mapping) run(ctx context.Context, document json.RawMessage, parents []routing.Parent) (json.RawMessage, error) {
	input, err := decode(document)
	if err != nil {
		return nil, err
	}
	var variables []any
	if m.usesParents {
		list, err := decodeParents(parents)
		if err != nil {
			return nil, err
		}
		variables = []any{list}
	}
	results := m.code.RunWithContext(ctx, input, variables...)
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

// decode returns a document as jq takes it, with every digit of its numbers. An empty one is null.
func decode(document json.RawMessage) (value any, err error) {
	if len(document) == 0 {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

func decodeParents(parents []routing.Parent) ([]any, error) {
	list := make([]any, len(parents))
	for i, parent := range parents {
		output, err := decode(parent.Output)
		if err != nil {
			return nil, err
		}
		object := map[string]any{"id": json.Number(strconv.FormatInt(parent.ID, 10)), "capability": parent.Capability, "output": output}
		if parent.State != "" {
			object["state"], object["reason"] = parent.State, parent.Reason
		}
		list[i] = object
	}
	return list, nil
}

func (e *Executor) mapInput(ctx context.Context, task routing.Task) (routing.Task, error) {
	if e.input == nil {
		return task, nil
	}
	var (
		parents []routing.Parent
		err     error
	)
	if e.input.usesParents && task.Parents != nil {
		// The parents keep their room in memory until they have been mapped.
		held, release := context.WithCancel(memory.Hold(ctx))
		defer release()
		if parents, err = task.Parents(held); errors.Is(err, memory.ErrParentsTooLarge) {
			return task, e.input.broken(err)
		} else if err != nil {
			return task, err
		}
	}
	task.Input, err = e.input.apply(ctx, task.Input, parents)
	return task, err
}

// mapOutput maps a success's output. An output that breaks the mapping or could
// not be stored turns any outcome into Failed.
func (e *Executor) mapOutput(ctx context.Context, o outcome.Outcome, limit int) (outcome.Outcome, error) {
	if success, ok := o.(outcome.Success); ok && e.output != nil && readable(success.Output, limit) == nil {
		mapped, err := e.output.apply(ctx, success.Output, nil)
		if broken, ok := errors.AsType[*mappingError](err); ok {
			return outcome.Fail(broken.Error()), nil
		} else if err != nil {
			return nil, err
		}
		o = outcome.Success{Output: mapped}
	}
	if err := keepable(o.Record().Output, limit); err != nil {
		return outcome.Fail("the output cannot be stored: " + err.Error()), nil
	}
	return o, nil
}
