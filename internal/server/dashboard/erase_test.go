package dashboard

import (
	"net/url"
	"testing"
)

func TestErasureNeedsTheTenantsNameTwice(t *testing.T) {
	s := newSite(t)
	form := func(again string) url.Values {
		return url.Values{"tenant": {"<b>acme"}, "again": {again}, "back": {"/audit"}}
	}
	s.act("/tenants/erase", form("acme"), "Nothing was erased")
	s.act("/tenants/erase", form("<b>acme "), "The nodes are erasing the tenant.")
	s.act("/tenants/erase", form("<b>acme"), "being erased already")
	s.shows("/audit", "<b>acme Under way: 0 jobs deleted")
}
