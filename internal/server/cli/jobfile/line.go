package jobfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/internal/server/cli/render"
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
		if err := storable.JSON(value); err != nil {
			return r, fmt.Errorf("%.60s %w", render.Text(name), err)
		}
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
	moment := func(field *time.Time) error {
		return expect(setTime(field, strings.Trim(string(value), `"`)), `a time with its offset, like "2027-01-31T09:00:00Z"`)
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
		return moment(&r.RunAt)
	case "start_by":
		return moment(&r.StartBy)
	case "timeout":
		return expect(setDuration(&r.Timeout, strings.Trim(string(value), `"`)), `a duration above zero, like "90s" or "10m"`)
	case "limits":
		return expect(setLimits(r, value), `a list like [{"name": "llm-tokens", "key": "acme", "cost": 1200}], with costs from 1`)
	case "tags":
		return json.Unmarshal(value, &r.Tags)
	case "ref":
		return text(&r.Ref)
	case "after_mode":
		return text((*string)(&r.AfterMode))
	case "debounce":
		return json.Unmarshal(value, &r.Debounce)
	case "detached":
		return expect(json.Unmarshal(value, &r.Detached) == nil, "true or false, without quotes")
	case "priority":
		return expect(json.Unmarshal(value, &r.Priority) == nil && r.Priority >= 1 && r.Priority <= 4, "a number from 1 (first) to 4, without quotes")
	case "after":
		return expect(setParents(r, value), `a list of job ids and of earlier lines' refs, like [1, "extract"]`)
	}
	return fmt.Errorf("unknown field %.60q: use capability, input, tenant, key, run_at, start_by, timeout, limits, tags, priority, group_key, order_key, after, after_mode, debounce, detached or ref", name)
}

func setParents(r *jobs.Request, list json.RawMessage) bool {
	var parents []json.RawMessage
	if json.Unmarshal(list, &parents) != nil || parents == nil {
		return false
	}
	r.After = nil // The default's array is shared by every line.
	for _, parent := range parents {
		var ref string
		if id, err := strconv.ParseInt(string(parent), 10, 64); err == nil {
			r.After = append(r.After, id)
		} else if json.Unmarshal(parent, &ref) == nil && ref != "" {
			r.AfterRefs = append(r.AfterRefs, ref)
		} else {
			return false
		}
	}
	return true
}

func setLimits(r *jobs.Request, list json.RawMessage) bool {
	var given []struct {
		Name, Key string
		Cost      *int
	}
	decoder := json.NewDecoder(bytes.NewReader(list))
	if decoder.DisallowUnknownFields(); decoder.Decode(&given) != nil || given == nil {
		return false
	}
	r.Limits = nil // The default's array is shared by every line.
	for _, l := range given {
		r.Limits = append(r.Limits, jobs.Limit{Name: l.Name, Key: l.Key, Cost: *cmp.Or(l.Cost, new(1))})
	}
	return !slices.ContainsFunc(r.Limits, func(l jobs.Limit) bool { return l.Cost < 1 })
}

func setDuration(field *time.Duration, text string) bool {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		return false
	}
	*field = d
	return true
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
