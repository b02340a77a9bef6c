package auth_test

import (
	"slices"
	"testing"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/config"
)

func TestATokenHasItsScopesAndAdminHasAll(t *testing.T) {
	all := []auth.Scope{auth.Read, auth.Enqueue, auth.Admin}
	tokens := auth.New([]config.Token{
		{Token: "reader", Scopes: []string{"read"}},
		{Token: "producer", Scopes: []string{"enqueue"}},
		{Token: "both", Scopes: []string{"read", "enqueue"}},
		{Token: "admin", Scopes: []string{"admin"}},
		{Token: "", Scopes: []string{"admin"}},
	})
	for token, want := range map[string][]auth.Scope{
		"reader": {auth.Read}, "producer": {auth.Enqueue}, "both": {auth.Read, auth.Enqueue}, "admin": all,
		"": nil, "admi": nil, "admins": nil, "ADMIN": nil,
	} {
		got := slices.DeleteFunc(slices.Clone(all), func(scope auth.Scope) bool { return !tokens.Allows(token, scope) })
		if !slices.Equal(got, want) || tokens.Knows(token) != (want != nil) || tokens.Open() {
			t.Errorf("%q has %v, want %v", token, got, want)
		}
	}
}

func TestWithoutTokensEverybodyMayDoEverything(t *testing.T) {
	if tokens := auth.New(nil); !tokens.Open() || !tokens.Allows("", auth.Admin) || tokens.Knows("") {
		t.Error("no tokens are set, and it is not open")
	}
}
