package reference

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
)

// These types are as much of OpenAPI as the page shows.
type (
	document struct {
		Info       struct{ Description string }
		Paths      map[string]map[string]operation
		Components struct{ Schemas map[string]*schema }
	}
	operation struct {
		Summary, Description string
		Security             []map[string][]string
		Parameters           []parameter
		RequestBody          *body
		Responses            map[string]body
	}
	parameter struct {
		Name, In, Description string
		Schema                *schema
	}
	body struct {
		Description string
		Content     map[string]struct{ Schema *schema }
	}
	schema struct {
		Ref                 string `json:"$ref"`
		Format, Description string
		// Type is a name, or a list of a name and "null".
		Type                               json.RawMessage
		Default, Minimum, Maximum          json.RawMessage
		MaxLength, MaxItems, MaxProperties json.RawMessage
		Enum                               []string
		Items                              *schema
		OneOf                              []*schema
		Properties                         map[string]*schema
		Required                           []string
	}
)

// httpPage lists the routes that api describes at /openapi.json, and then has each of them and each object.
func httpPage(api http.Handler) (string, error) {
	answer := httptest.NewRecorder()
	api.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/openapi.json", nil))
	var doc document
	if err := json.Unmarshal(answer.Body.Bytes(), &doc); err != nil {
		return "", fmt.Errorf("reading /openapi.json: %w", err)
	}
	p := &httpWriter{}
	var index [][]string
	for route, op := range doc.routes {
		index = append(index, []string{link(route), op.needs(), p.described(route, op.Summary)})
	}
	p.block("%s", doc.Info.Description)
	p.block("## Routes")
	p.table(index, "Route", "Needs", "What it does")
	for route, op := range doc.routes {
		op.write(p, route)
	}
	p.block("## Objects\n\nA field in bold is always there, or must be.")
	for _, name := range sorted(doc.Components.Schemas) {
		s := doc.Components.Schemas[name]
		p.block("### %s", name)
		if s.Properties == nil && s.Enum == nil {
			p.block("It has no fields.")
		}
		p.block("%s", s.notes(s.Description))
		p.glossed(name, "Field", s.fields(&p.page, name))
	}
	return p.done()
}

// routes yields each method and path with its operation, in order of path.
func (doc document) routes(yield func(string, operation) bool) {
	for _, path := range sorted(doc.Paths) {
		for _, method := range sorted(doc.Paths[path]) {
			if !yield(strings.ToUpper(method)+" "+path, doc.Paths[path][method]) {
				return
			}
		}
	}
}

// An httpWriter is a page whose sections have tables of parameters or fields, many of which are alike.
type httpWriter struct {
	page
	earlier []section
}

// A section has the rows of name, type and meaning that stand under a heading.
type section struct {
	heading string
	rows    [][]string
}

// A table refers to an earlier one only if that has many of its rows, and nearly all.
const fewestShared, mostOwn = 4, 2

// glossed adds a table of rows, or of those that the like table of an earlier section lacks.
func (p *httpWriter) glossed(heading, noun string, rows [][]string) {
	for _, other := range p.earlier {
		var own [][]string
		var shared []string
		for _, row := range rows {
			if slices.ContainsFunc(other.rows, func(theirs []string) bool { return slices.Equal(row, theirs) }) {
				shared = append(shared, row[0])
			} else {
				own = append(own, row)
			}
		}
		if len(shared) >= fewestShared && len(own) <= mostOwn {
			p.block("%ss as in %s: %s.", noun, link(other.heading), strings.Join(shared, ", "))
			p.table(own, noun, "Type", "Meaning")
			return
		}
	}
	p.table(rows, noun, "Type", "Meaning")
	p.earlier = append(p.earlier, section{heading, rows})
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// needs names the scopes or tokens, of which a caller needs one.
func (op operation) needs() string {
	var ways []string
	for _, way := range op.Security {
		for scheme, scopes := range way {
			if len(scopes) > 0 {
				ways = append(ways, oneOf(scopes))
			} else {
				ways = append(ways, "the "+scheme+"'s token")
			}
		}
	}
	return strings.Join(ways, " or ")
}

func (op operation) write(p *httpWriter, route string) {
	p.block("### %s", route)
	p.block("%s. %s", op.Summary, op.Description)
	var parameters [][]string
	for _, in := range op.Parameters {
		kind, meaning := in.Schema.kind(), p.described(in.Name+" of "+route, in.Description)
		if in.In == "header" {
			kind = "header"
		}
		if in.In != "path" {
			parameters = append(parameters, []string{code(in.Name), kind, in.Schema.notes(meaning)})
		}
	}
	p.glossed(route, "Parameter", parameters)
	var lines []string
	if op.RequestBody != nil {
		lines = append(lines, "- Body: "+op.RequestBody.text(""))
	}
	for _, status := range sorted(op.Responses) {
		if text := op.Responses[status].text(status); text != "" && status != "default" {
			lines = append(lines, "- "+status+": "+text)
		}
	}
	p.block("%s", strings.Join(lines, "\n"))
}

// text is empty for an answer that has nothing to it but its status.
func (b body) text(status string) string {
	var parts []string
	if s := b.Content["application/json"].Schema; s != nil {
		parts = append(parts, s.kind()+".")
	}
	if number, _ := strconv.Atoi(status); b.Description != http.StatusText(number) {
		parts = append(parts, b.Description)
	}
	return oneLine(strings.Join(parts, " "))
}

// kind names the type of s, with a link if that has a section.
func (s *schema) kind() string {
	name, _, _ := strings.Cut(strings.Trim(string(s.Type), `["`), `"`)
	switch {
	case s.Ref != "":
		return link(s.Ref[strings.LastIndex(s.Ref, "/")+1:])
	case s.Items != nil:
		return "list of " + s.Items.kind()
	case s.Format == "date-time":
		return "time"
	case len(s.OneOf) > 0:
		var kinds []string
		for _, one := range s.OneOf {
			kinds = append(kinds, one.kind())
		}
		return strings.Join(kinds, " or ")
	case name == "":
		return "any JSON"
	default:
		return name
	}
}

// notes adds to a description the values, bounds and default of s.
func (s *schema) notes(description string) string {
	if len(s.Enum) > 0 {
		description += " One of " + oneOf(s.Enum) + "."
	}
	for _, note := range []struct {
		format string
		value  json.RawMessage
	}{
		{" At least %s.", s.Minimum}, {" At most %s.", s.Maximum}, {" Up to %s characters.", s.MaxLength},
		{" Up to %s items.", s.MaxItems}, {" Up to %s entries.", s.MaxProperties}, {" Default: `%s`.", s.Default},
	} {
		if note.value != nil {
			description += fmt.Sprintf(note.format, note.value)
		}
	}
	return description
}

// fields has a row for each property, and for those of the objects in it that have no section.
func (s *schema) fields(p *page, object string) (rows [][]string) {
	for _, name := range sorted(s.Properties) {
		field, label := s.Properties[name], code(name)
		if slices.Contains(s.Required, name) {
			label = "**" + label + "**"
		}
		rows = append(rows, []string{label, field.kind(), field.notes(p.described(object+"."+name, field.Description))})
		if field.Items != nil {
			field = field.Items
		}
		for _, row := range field.fields(p, object+"."+name) {
			row[0] = strings.Replace(row[0], "`", "`"+name+".", 1)
			rows = append(rows, row)
		}
	}
	return rows
}
