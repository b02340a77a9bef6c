package api_test

import "testing"

func TestAnErasureIsBegunOnceAndShown(t *testing.T) {
	s := newSite(t)
	s.do("GET /v1/tenants/a%2Fb/erasure", "").is(404, "no erasure")
	s.do("POST /v1/tenants/a%2Fb/erase", "").is(200, `"changed":true`)
	s.do("POST /v1/tenants/a%2Fb/erase", "").is(200, `"changed":false`)
	s.do("GET /v1/tenants/a%2Fb/erasure", "").is(200, `"tenant":"a/b"`, `"jobs":0`)
	s.do("GET /v1/audit?action=erase", "").is(200, `"subject":"a/b"`)
	s.do("POST /v1/tenants/%20/erase", "").is(422, "tenant is empty")
}
