package api

import (
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sluice/sluice/jobs"
)

const schemaPrefix = "#/components/schemas/"

// newSchemas returns the registry of the OpenAPI document's schemas, whose names become those of a generated client's types.
func newSchemas() huma.Registry {
	schemas := huma.NewMapRegistry(schemaPrefix, schemaName)
	schemas.Map()["JobState"] = &huma.Schema{
		Type: huma.TypeString, Description: "Where a job is in its life. The last three are final.",
		Enum: []any{
			string(jobs.Queued), string(jobs.Held), string(jobs.Running), string(jobs.Awaiting),
			string(jobs.Succeeded), string(jobs.Faulted), string(jobs.Cancelled),
		},
	}
	schemas.RegisterTypeAlias(reflect.TypeFor[jobs.State](), reflect.TypeFor[jobState]())
	return schemas
}

type jobState string

func (jobState) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Ref: schemaPrefix + "JobState"}
}

// schemaName keeps a job's progress apart from a group's, and its steps from an attempt's. It names the empty answer too.
func schemaName(t reflect.Type, hint string) string {
	switch t {
	case reflect.TypeFor[jobs.Progress](), reflect.TypeFor[*jobs.Progress]():
		return "JobProgress"
	case reflect.TypeFor[jobs.Step]():
		return "JobStep"
	case reflect.TypeFor[struct{}]():
		return "Empty"
	}
	name := huma.DefaultSchemaNamer(t, hint)
	// In a generated Go client, NewJob is the function that makes a Job.
	if made, ok := strings.CutPrefix(name, "New"); ok {
		return made + "Request"
	}
	return name
}

// openAnswers says that the objects of answers may gain fields. A generated client would otherwise refuse a later release's.
func openAnswers(spec *huma.OpenAPI) {
	for _, path := range spec.Paths {
		for _, op := range []*huma.Operation{path.Get, path.Put, path.Post, path.Delete} {
			if op == nil {
				continue
			}
			for _, response := range op.Responses {
				for _, content := range response.Content {
					openObjects(spec.Components.Schemas, content.Schema)
				}
			}
		}
	}
}

func openObjects(schemas huma.Registry, s *huma.Schema) {
	if s == nil {
		return
	} else if s.Ref != "" {
		s = schemas.SchemaFromRef(s.Ref)
	}
	if values, isMap := s.AdditionalProperties.(*huma.Schema); isMap {
		openObjects(schemas, values)
	} else if s.Type == huma.TypeObject {
		s.AdditionalProperties = true
	}
	openObjects(schemas, s.Items)
	for _, property := range s.Properties {
		openObjects(schemas, property)
	}
}
