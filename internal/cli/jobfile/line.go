package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// TimeLayouts are RFC 3339 and its kin that PostgreSQL and strftime write. Each has an offset.
var TimeLayouts = []string{
	"2006-01-02T15:04:05Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07",
	"2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z0700", "2006-01-02 15:04:05Z07",
}

// parse reads a line's fields over r. It goes field by field, since
// [json.Unmarshal] would let a repeated field hide the first.
func parse(line []byte, r jobs.Request) (jobs.Request, error) {
	const advice = `write one job on each line, like {"capability": "read-invoice", "input": {}}`
	if err := checkJSON(line, advice); err != nil {
		return r, fmt.Errorf("it is %w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return r, errors.New("it is not an object: " + advice)
	}
	var seen []string
	for decoder.More() {
		key, _ := decoder.Token() // The line is valid JSON.
		var value json.RawMessage
		_ = decoder.Decode(&value)
		name := strings.ToLower(fmt.Sprint(key))
		if slices.Contains(seen, name) {
			return r, fmt.Errorf("%s is given twice: keep one", name)
		}
		seen = append(seen, name)
		if err := set(&r, name, value); err != nil {
			return r, err
		}
	}
	return r, routing.ValidateName("capability", r.Capability)
}

// set takes null for a field that is left out, except as the input.
func set(r *jobs.Request, name string, value json.RawMessage) error {
	expect := func(ok bool, what string) error {
		if ok || string(value) == "null" {
			return nil
		}
		if !bytes.ContainsRune(value, '"') {
			return fmt.Errorf("%s is %.60s: use %s", name, value, what)
		}
		return fmt.Errorf("%s is %.60q: use %s", name, strings.Trim(string(value), `"`), what)
	}
	text := func(field *string) error {
		return expect(json.Unmarshal(value, field) == nil && *field != "", "a string that is not empty")
	}
	switch name {
	case "input":
		r.Input = value
		return nil
	case "capability":
		return text(&r.Capability)
	case "tenant":
		return text(&r.Tenant)
	case "key":
		return text(&r.Key)
	case "group_key":
		return text(&r.GroupKey)
	case "order_key":
		return text(&r.OrderKey)
	case "run_at":
		return expect(setTime(&r.RunAt, strings.Trim(string(value), `"`)), `a time with its offset, like "2027-01-31T09:00:00Z"`)
	case "priority":
		return expect(json.Unmarshal(value, &r.Priority) == nil && r.Priority >= 1 && r.Priority <= 4, "a number from 1 (first) to 4, without quotes")
	case "after":
		var ids []int64 // The default's array is shared by every line.
		err := json.Unmarshal(value, &ids)
		if ids != nil {
			r.After = ids
		}
		return expect(err == nil, "a list of job ids, like [1, 2]")
	}
	return fmt.Errorf("unknown field %.60q: use capability, input, tenant, key, run_at, priority, group_key, order_key or after", name)
}

func setTime(field *time.Time, text string) bool {
	for _, layout := range TimeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			*field = t
			return true
		}
	}
	return false
}
