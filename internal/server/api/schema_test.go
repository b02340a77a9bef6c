package api

import "testing"

// Huma passes over the fields of an embedded struct whose name is not exported, and encoding/json does not.
func TestEveryFieldIsDescribedAndAnswersMayGainMore(t *testing.T) {
	s := &Server{}
	s.operations("")
	schemas := s.api.OpenAPI().Components.Schemas
	for name, schema := range schemas.Map() {
		if of := schemas.TypeFromRef(schemaPrefix + name); of != nil {
			for _, f := range shapeOf(of).fields {
				if schema.Properties[f.name] == nil && f.name != "-" {
					t.Errorf("the schema %s lacks %s", name, f.name)
				}
			}
		}
	}
	for name, want := range map[string]bool{"Job": true, "Step": true, "JobRequest": false} {
		if open, _ := schemas.Map()[name].AdditionalProperties.(bool); open != want {
			t.Errorf("the schema %s allows other fields: %t", name, open)
		}
	}
}
