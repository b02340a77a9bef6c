package api

import (
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// rawJobs is a list of jobs that goes to the database as it came.
type rawJobs []byte

func (js *rawJobs) UnmarshalJSON(array []byte) error {
	*js = append((*js)[:0], array...)
	return nil
}

func (rawJobs) Schema(r huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeArray, Items: r.Schema(reflect.TypeFor[newJob](), true, ""), MaxItems: new(journal.Page)}
}

// check spares the database a list that is too long. It is no part of decoding, so that among many results only one is refused.
func (js *rawJobs) check(name string) error {
	if js == nil || (*js)[0] != '[' && (*js)[0] != '{' {
		return nil
	}
	if _, err := count(*js, name, journal.Page); err != nil {
		return invalid(err)
	}
	return nil
}

// text is an optional list as a parameter.
func (js *rawJobs) text() *string {
	if js == nil {
		return nil
	}
	return new(string(*js))
}
