package api

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// A span is a duration like "90s", or a number of seconds.
type span time.Duration

func (s *span) UnmarshalJSON(value []byte) error {
	var text string
	if json.Unmarshal(value, &text) != nil {
		seconds, _ := strconv.ParseFloat(string(value), 64)
		if text = string(value); value[0] >= '0' && value[0] <= '9' {
			text = strconv.FormatFloat(seconds, 'f', 9, 64) + "s"
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return fmt.Errorf(`%.40s is not a duration: write it like "90s" or "72h", or as a number of seconds`, value)
	}
	*s = span(d)
	return nil
}

func (s span) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).String()) }

func (span) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeString, Examples: []any{"90s"}}, {Type: huma.TypeNumber}}}
}

// interval is an optional span as a parameter.
func (s *span) interval() *string {
	if s == nil {
		return nil
	}
	return new(journal.Interval(time.Duration(*s)))
}
