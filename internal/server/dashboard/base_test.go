package dashboard

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/auth"
)

var address = regexp.MustCompile(`(?:href|src|action)="([^"#][^"]*)"`)

func TestEveryAddressStartsWithTheBasePath(t *testing.T) {
	s := newSite(t)
	s.Handler = http.StripPrefix("/ops/sluice", New(Config{Pool: s.pool, Access: auth.NewOpen(), BasePath: "/ops/sluice/", Logger: silent}))
	for _, path := range s.fillWithMarkup() {
		for _, match := range address.FindAllStringSubmatch(s.shows("/ops/sluice"+path).Body.String(), -1) {
			if !strings.HasPrefix(match[1], "/ops/sluice/") {
				t.Errorf("%s has %s", path, match[0])
			}
		}
	}
	for _, step := range []struct {
		path string
		form url.Values
		want string
	}{
		{"/find?q=%231", nil, "/jobs/1"},
		{"/jobs/cancel", url.Values{"id": {"2"}, "back": {"/waiting"}}, "/waiting"},
		{"/logout", url.Values{}, "/"},
	} {
		if got := s.do("/ops/sluice"+step.path, step.form).Header().Get("Location"); got != "/ops/sluice"+step.want {
			t.Errorf("%s leads to %q", step.path, got)
		}
	}
}
