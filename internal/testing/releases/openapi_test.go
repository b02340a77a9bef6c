//go:build peers

package releases

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func TestRoutesAndFieldsOfAReleaseAreStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		s := newSite(t, release)
		old := s.start(release, "a", "node")
		then := old.describe()
		old.stop(syscall.SIGTERM)
		s.migrate(present)
		now := s.start(present, "a", "node").describe()
		release.kept(t, then.offers, now.offers, "GET /v1/jobs answers 200.jobs[].id is integer")
		// Schema 13's release refused a result without an outcome too, but its document left the field out.
		delete(now.demands, "POST /v1/results takes body.results[].outcome")
		for field, within := range now.demands {
			if _, demanded := then.demands[field]; !demanded && then.offers[within] {
				t.Errorf("newly required: %s", field)
			}
		}
	})
}

// A description is the part of an OpenAPI document that a client relies on.
type description struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }

	offers facts
	// demands are what a request must have, each with the route or object that it belongs to.
	demands map[string]string
}

type operation struct {
	Parameters []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	RequestBody body
	Responses   map[string]body
}

type body struct {
	Required bool
	Content  map[string]struct{ Schema *schema }
}

type schema struct {
	Ref string `json:"$ref"`
	// Type is a name, or a list of names.
	Type         json.RawMessage
	Enum         []json.RawMessage
	Default      json.RawMessage
	Items        *schema
	Properties   map[string]*schema
	Required     []string
	OneOf, AnyOf []*schema
}

func (n *node) describe() *description {
	d := &description{offers: facts{}, demands: map[string]string{}}
	must(n.site.T, json.Unmarshal(n.call("GET", "/openapi.json", "", ""), d))
	for pattern, operations := range d.Paths {
		for method, op := range operations {
			route := strings.ToUpper(method) + " " + pattern
			d.offers[route] = true
			for _, p := range op.Parameters {
				d.addTaken(fmt.Sprint(route, " takes ", p.In, " ", p.Name), route, p.Required, p.Schema)
			}
			for _, content := range op.RequestBody.Content {
				d.addTaken(route+" takes body", route, op.RequestBody.Required, content.Schema)
			}
			for status, response := range op.Responses {
				for _, content := range response.Content {
					d.addGiven(route+" answers "+status, true, content.Schema)
				}
			}
		}
	}
	return d
}

// addTaken adds a part of a request, which may come to take more types than it did.
func (d *description) addTaken(name, within string, required bool, s *schema) {
	s = d.add(name, s)
	if required {
		d.demands[name] = within
	}
	for kind := range strings.FieldsFuncSeq(string(s.Type), func(r rune) bool { return r < 'a' }) {
		d.offers[name+" may be "+kind] = true
	}
	for _, choice := range slices.Concat(s.OneOf, s.AnyOf) {
		d.addTaken(name, within, false, choice)
	}
	if s.Items != nil {
		d.addTaken(name+"[]", name, false, s.Items)
	}
	for field, of := range s.Properties {
		d.addTaken(name+"."+field, name, slices.Contains(s.Required, field), of)
	}
}

// addGiven adds a part of an answer.
func (d *description) addGiven(name string, always bool, s *schema) {
	s = d.add(name, s)
	d.offers[name+" is "+strings.ReplaceAll(string(s.Type), `"`, "")] = true
	if always {
		d.offers[name+" is always there"] = true
	}
	if s.Items != nil {
		d.addGiven(name+"[]", false, s.Items)
	}
	for field, of := range s.Properties {
		d.addGiven(name+"."+field, slices.Contains(s.Required, field), of)
	}
}

// add notes a value with its default and choices, and returns the schema that s stands for.
func (d *description) add(name string, s *schema) *schema {
	if s == nil {
		s = &schema{}
	} else if s.Ref != "" {
		s = d.Components.Schemas[path.Base(s.Ref)]
	}
	d.offers[name] = true
	if s.Default != nil {
		d.offers[name+" is by default "+string(s.Default)] = true
	}
	for _, choice := range s.Enum {
		d.offers[name+" may be "+string(choice)] = true
	}
	return s
}
