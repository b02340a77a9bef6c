package outcome_test

import (
	"encoding/json"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice/sluice/outcome"
)

func TestEveryOutcomeSurvivesTheWire(t *testing.T) {
	output := json.RawMessage(`{"id":9007199254740993}`)
	for wire, o := range map[string]outcome.Outcome{
		`{"outcome":"success"}`:                                                outcome.Success{},
		`{"outcome":"success","output":{"id":9007199254740993}}`:               outcome.Success{Output: output},
		`{"outcome":"declined","output":{"id":9007199254740993},"reason":"r"}`: outcome.Declined{Reason: "r", Output: output},
		`{"outcome":"failed","output":{"id":9007199254740993},"reason":"r"}`:   outcome.Failed{Reason: "r", Output: output},
		`{"outcome":"expired","output":{"id":9007199254740993},"reason":"r"}`:  outcome.Expired{Reason: "r", Output: output},
	} {
		if sent, err := json.Marshal(o.Record()); err != nil || string(sent) != wire {
			t.Errorf("%#v is sent as %s, %v", o, sent, err)
		}
		var record outcome.Record
		if err := json.Unmarshal([]byte(wire), &record); err != nil {
			t.Fatal(err)
		}
		if got, err := record.Outcome(); err != nil || !reflect.DeepEqual(got, o) || outcome.Validate(got) != nil {
			t.Errorf("%s is read as %#v, %v", wire, got, err)
		}
	}
}

func TestOutcomeIsNamedInAnyCaseAndByNoOtherWord(t *testing.T) {
	if got, err := (outcome.Record{Kind: " DECLINED\r\n"}).Outcome(); err != nil || got.Record().Kind != outcome.KindDeclined {
		t.Errorf("got %#v, %v", got, err)
	}
	for _, kind := range []outcome.Kind{"", "ok", "succeeded", outcome.Kind(strings.Repeat("x", 9999))} {
		if got, err := (outcome.Record{Kind: kind}).Outcome(); err == nil || len(err.Error()) > 200 {
			t.Errorf("%.20q gives %#v, %.300v; want a short error", kind, got, err)
		}
	}
}

func TestOutputThatCannotBeEncodedIsFailed(t *testing.T) {
	for _, output := range []any{math.NaN(), make(chan int), json.RawMessage(`{`)} {
		if got := outcome.Succeed(output).Record(); got.Kind != outcome.KindFailed || !strings.Contains(got.Reason, "JSON") {
			t.Errorf("%T gives %+v", output, got)
		}
	}
}
