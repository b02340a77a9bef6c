package config

import (
	"strings"
	"testing"
)

func TestTenantsConfineAnyScopeAndTheOtherListsOnlyWork(t *testing.T) {
	for want, token := range map[string]Token{
		"":                                     {Tenants: []string{"acme"}},
		"tenants is empty":                     {Tenants: []string{}},
		"workers confines only the scope work": {Workers: []string{"w"}},
	} {
		token.Scopes = []string{"read", "admin"}
		if err := token.validateConfinement(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
