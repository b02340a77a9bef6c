package auth_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/auth"
)

var tokens = []auth.Token{
	{Name: "grafana", Token: "reads", Scopes: []auth.Scope{auth.Read}},
	{Name: "shop", Token: "enqueues", Scopes: []auth.Scope{auth.Enqueue}},
	{Name: "ops", Token: "does-all", Scopes: []auth.Scope{auth.Admin}},
}

func with(header, value string) *http.Request {
	return &http.Request{Header: http.Header{header: {value}}}
}

func TestATokenHasItsScopesAndAdminHasAll(t *testing.T) {
	access := auth.New(tokens, nil)
	for token, want := range map[string]string{
		"reads": "read", "enqueues": "enqueue", "does-all": "read enqueue admin", "": "", "read": "", "READS": "", "reads,enqueues": "",
	} {
		var got []string
		for _, scope := range []auth.Scope{auth.Read, auth.Enqueue, auth.Admin} {
			if access.Identify(with("Authorization", "bearer "+token)).May(scope) {
				got = append(got, string(scope))
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q may %q, want %q", token, got, want)
		}
	}
	if got := auth.New(nil, nil).Identify(with("Accept", "*/*")); len(got.Scopes) > 0 {
		t.Errorf("with nothing set, a stranger may %q", got.Scopes)
	}
	if !auth.NewOpen().Identify(with("Accept", "*/*")).May(auth.Admin) {
		t.Error("with open access, a caller is refused")
	}
}

func TestTheApplicationDecidesWhereNoTokenDoes(t *testing.T) {
	access := auth.New(tokens, func(*http.Request) auth.Caller { return auth.Caller{Name: "staff"} })
	for token, want := range map[string]string{"reads": "grafana", "the-applications-own": "staff", "": "staff"} {
		if got := access.Identify(with("Authorization", "Bearer "+token)).Name; got != want {
			t.Errorf("%q is taken for %q, want %q", token, got, want)
		}
	}
}

func TestASessionHoldsOnlyAsSignedAtItsSiteUntilItExpires(t *testing.T) {
	access, now := auth.New(tokens, nil), time.Unix(1_800_000_000, 0)
	s, _ := access.SignIn("here", "reads", now.Add(time.Hour))
	admin, _ := access.SignIn("here", "does-all", now.Add(time.Hour))
	cookie := s.CookieName + "=" + s.CookieValue
	if got := access.Sessions("here", with("Cookie", cookie), now); len(got) != 1 || got[0].Name != "grafana" || got[0].ID != s.ID {
		t.Fatalf("the cookie gives %v", got)
	}
	for change, got := range map[string][]auth.Session{
		"at another site":      access.Sessions("there", with("Cookie", cookie), now),
		"after an hour":        access.Sessions("here", with("Cookie", cookie), now.Add(time.Hour)),
		"with a later end":     access.Sessions("here", with("Cookie", strings.Replace(cookie, ".18", ".19", 1)), now),
		"under another's name": access.Sessions("here", with("Cookie", admin.CookieName+"="+s.CookieValue), now),
		"without its token":    auth.New(tokens[1:], nil).Sessions("here", with("Cookie", cookie), now),
	} {
		if len(got) > 0 {
			t.Errorf("it holds %s", change)
		}
	}
}
