package routing_test

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// remote is an external backend. Routing only asks the predicates, so the rest is left nil.
type remote struct {
	routing.External
	effects
}

type effects interface {
	Execute(context.Context, routing.Function, routing.Task) (routing.Reply, error)
	Recover(context.Context, routing.Interruption) (routing.Verdict, error)
}

func external(name string, capabilities, tenants []string) remote {
	return remote{External: routing.External{BackendName: name, Capabilities: capabilities, Tenants: tenants}}
}

var (
	read   = []string{"read"}
	goFunc = local.Func(func(context.Context, struct{}) (outcome.Outcome, error) { return outcome.Success{}, nil })
)

// lookalike is a function type that no handler knows.
type lookalike struct{ routing.None }

func chosen(backends routing.Backends, w routing.Worker, capability, tenant string) string {
	if b, ok := backends.For(w, capability, tenant); ok {
		return b.Name()
	}
	return "nobody"
}

func TestRule1ABackendGetsWorkOnlyWhenBothPredicatesHold(t *testing.T) {
	backends := routing.Backends{external("ocr", read, []string{"acme"})}
	for _, c := range []struct {
		capability, tenant string
		function           routing.Function
		want               string
	}{
		{"read", "acme", routing.None{}, "ocr"},
		{"read", "acme", goFunc, "nobody"},
		{"read", "other", routing.None{}, "nobody"},
		{"sign", "acme", routing.None{}, "nobody"},
	} {
		w := routing.Worker{Capabilities: []string{"read", "sign"}, Function: c.function}
		if got := chosen(backends, w, c.capability, c.tenant); got != c.want {
			t.Errorf("%s for %s with a %T goes to %s, want %s", c.capability, c.tenant, c.function, got, c.want)
		}
	}
}

func TestRule1ANamedBackendIsTheOnlyOneAsked(t *testing.T) {
	backends := routing.Backends{external("signer", []string{"sign"}, nil), external("first", nil, nil), external("second", nil, nil), local.New()}
	for named, want := range map[string]string{"": "first", "second": "second", "signer": "nobody", "gone": "nobody", "local": "nobody"} {
		if got := chosen(backends, routing.Worker{Capabilities: read, Function: routing.None{}, Backend: named}, "read", "acme"); got != want {
			t.Errorf("a worker that names %q goes to %s, want %s", named, got, want)
		}
	}
}

func TestRule2AcceptanceIsPositive(t *testing.T) {
	alone, both := routing.Backends{local.New()}, routing.Backends{external("ocr", nil, nil), local.New()}
	for _, c := range []struct {
		function    routing.Function
		alone, both string
	}{
		{goFunc, "local", "local"},
		{local.SQL{}, "local", "local"},
		{routing.None{}, "nobody", "ocr"},
		{&routing.None{}, "nobody", "nobody"},
		{lookalike{}, "nobody", "nobody"},
		{nil, "nobody", "nobody"},
	} {
		w := routing.Worker{Capabilities: read, Function: c.function}
		if a, b := chosen(alone, w, "read", "acme"), chosen(both, w, "read", "acme"); a != c.alone || b != c.both {
			t.Errorf("a %T goes to %s on local alone and to %s beside ocr, want %s and %s", c.function, a, b, c.alone, c.both)
		}
		if offered := len(alone.Offers(w)) > 0; offered != (c.alone != "nobody") {
			t.Errorf("a %T is offered: %t", c.function, offered)
		}
	}
}

func TestWorkerGetsOnlyItsOwnCapabilitiesAndTenants(t *testing.T) {
	w := routing.Worker{Capabilities: read, Tenants: []string{"acme"}, Function: goFunc}
	backends := routing.Backends{local.New()}
	got := []string{chosen(backends, w, "read", "acme"), chosen(backends, w, "sign", "acme"), chosen(backends, w, "read", "other")}
	if fmt.Sprint(got) != "[local nobody nobody]" {
		t.Errorf("got %v", got)
	}
}

func TestOwnerNeverFallsThroughToAnotherBackend(t *testing.T) {
	backends := routing.Backends{external("ocr", read, nil), local.New()}
	if b, ok := backends.Owner("ocr", "read", "acme"); !ok || b.Name() != "ocr" {
		t.Errorf("the owner is %v", b)
	}
	for _, c := range [][2]string{{"ocr", "sign"}, {"gone", "read"}, {"", "read"}} {
		if b, ok := backends.Owner(c[0], c[1], "acme"); ok {
			t.Errorf("%s stands in for %q at %s", b.Name(), c[0], c[1])
		}
	}
}

func TestOffersAreWhatWasAccepted(t *testing.T) {
	backends := routing.Backends{external("ocr", read, []string{"acme", "zeta"})}
	w := routing.Worker{Capabilities: []string{"sign", "read", "read"}, Tenants: []string{"acme", "other"}, Function: routing.None{}}
	want := []routing.Offer{{Capability: "read", Backend: "ocr", Tenants: []string{"acme"}}}
	if got := backends.Offers(w); !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

type awaiting struct{ remote }

func (awaiting) Awaits() bool { return true }

func TestAwaitedWorkHasALongerDefaultTimeout(t *testing.T) {
	got := []time.Duration{
		routing.Worker{}.WithDefaults(remote{}).Timeout,
		routing.Worker{}.WithDefaults(awaiting{}).Timeout,
		routing.Worker{Timeout: time.Second}.WithDefaults(awaiting{}).Timeout,
	}
	if fmt.Sprint(got) != "[1m0s 1h0m0s 1s]" {
		t.Errorf("got %v", got)
	}
}

func TestImpossibleWorkerIsRefusedByField(t *testing.T) {
	good := routing.Worker{Name: strings.Repeat("書", 200), Capabilities: []string{"billing.eu: read"}, Function: routing.None{}}
	if err := good.Validate(); err != nil {
		t.Fatal(err)
	}
	for want, spoil := range map[string]func(*routing.Worker){
		"name is empty":         func(w *routing.Worker) { w.Name = " " },
		"is too long":           func(w *routing.Worker) { w.Name += "x" },
		"capabilities is empty": func(w *routing.Worker) { w.Capabilities = nil },
		`capability "a\x00"`:    func(w *routing.Worker) { w.Capabilities = []string{"a\x00"} },
		`tenant "\xff"`:         func(w *routing.Worker) { w.Tenants = []string{"\xff"} },
		"function is nil":       func(w *routing.Worker) { w.Function = nil },
		"concurrency is 5001":   func(w *routing.Worker) { w.Concurrency = 5001 },
		"timeout is -1s":        func(w *routing.Worker) { w.Timeout = -time.Second },
		"retry: backoff":        func(w *routing.Worker) { w.Retry.Backoff = "linear" },
	} {
		w := good
		spoil(&w)
		if err := w.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestRouteChoosesAmongThoseThatCanStillTry(t *testing.T) {
	type candidates = []routing.Candidate
	a, b := routing.Candidate{Worker: "a", Live: true}, routing.Candidate{Worker: "b", Live: true}
	top := routing.Candidate{Worker: "top", Priority: 9, Live: true}
	absent, cooling := routing.Candidate{Worker: "absent", Priority: 9}, routing.Candidate{Worker: "cooling", Priority: 9, Live: true, Cooling: true}
	last := func(_ routing.Job, open candidates) routing.Candidate { return open[len(open)-1] }
	for name, c := range map[string]struct {
		strategy   routing.Strategy
		tried      []string
		catalogued candidates
		want       routing.Route
	}{
		"highest priority":     {routing.ByPriority, nil, candidates{a, top}, routing.Route{Worker: "top"}},
		"ties by name":         {routing.ByPriority, []string{"top"}, candidates{b, top, a}, routing.Route{Worker: "a"}},
		"live before absent":   {routing.ByPriority, nil, candidates{absent, a}, routing.Route{Worker: "a"}},
		"waits for the absent": {routing.ByPriority, []string{"a"}, candidates{absent, a}, routing.Route{}},
		"waits for the first":  {routing.ByPriority, nil, nil, routing.Route{}},
		"all have tried":       {routing.ByPriority, []string{"a", "b"}, candidates{a, b}, routing.Route{Exhausted: true}},
		"passes over cooling":  {routing.ByPriority, nil, candidates{cooling, a}, routing.Route{Worker: "a"}},
		"only cooling is left": {routing.ByPriority, nil, candidates{cooling, absent}, routing.Route{Worker: "cooling"}},
		"own strategy":         {last, nil, candidates{b, a, absent}, routing.Route{Worker: "b"}},
		"no strategy":          {nil, nil, candidates{b, a}, routing.Route{Worker: "a"}},
		"strategy panics":      {func(routing.Job, candidates) routing.Candidate { panic("oops") }, nil, candidates{b, a}, routing.Route{Worker: "a"}},
		"strategy picks one that has tried": {
			func(routing.Job, candidates) routing.Candidate { return top }, []string{"top"}, candidates{top, a}, routing.Route{Worker: "a"},
		},
		"strategy writes into its list": {
			func(_ routing.Job, open candidates) routing.Candidate { open[0] = top; return top }, []string{"top"}, candidates{top, a}, routing.Route{Worker: "a"},
		},
	} {
		if got := c.strategy.Route(routing.Job{Tried: c.tried}, c.catalogued); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
