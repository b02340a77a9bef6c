package main

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestPercentileIsTheNearestRank(t *testing.T) {
	var values []float64
	for v := 200.0; v > 0; v-- {
		values = append(values, v)
	}
	for p, want := range map[int]float64{0: 1, 50: 100, 99: 198, 100: 200} {
		if got := percentile(values, p); got != want {
			t.Errorf("p%d is %g, want %g", p, got, want)
		}
	}
	if got := percentile([]float64{3, 1, 2}, 99); got != 3 {
		t.Errorf("p99 of three values is %g, want the highest", got)
	}
	if got := percentile(nil, 50); !math.IsNaN(got) {
		t.Errorf("p50 of nothing is %g, want NaN", got)
	}
	if values[0] != 200 {
		t.Error("the caller's values were sorted")
	}
}

func TestSpreadGivesTheMedianAndTheRange(t *testing.T) {
	for want, values := range map[string][]float64{
		"":                          nil,
		"300":                       {300, 300},
		"0.74":                      {0.744},
		"-1,002,003":                {-1002003},
		"NaN":                       {math.NaN()},
		"2.50 (1–40)":               {40, 1, 3, 2},
		"19,000 (12.3–1,000,050)":   {1000050, 12.34, 18999.6},
		"1,000 (999–1,000,000,000)": {999.4, 999.5, 1e9},
	} {
		if got := spread(values, ""); got != want {
			t.Errorf("spread of %v is %q, want %q", values, got, want)
		}
	}
}

func TestGrowthComparesTheLastValuesWithThoseBefore(t *testing.T) {
	if got := growth([]float64{1, 10, 10, 90, 15, 0, 16}, 3); got != 1.5 {
		t.Errorf("growth is %g, want 1.5", got)
	}
}

func TestRatiosPairRoundsAndLeaveOutBrokenOnes(t *testing.T) {
	r := results{
		"a": {{"rate": 10}, {"rate": 30}, {"rate": 50}, nil},
		"b": {{"rate": 20}, {"rate": 10}, nil, {"rate": 5}},
	}
	if got := r.values("rate", "a", "b"); !slices.Equal(got, []float64{0.5, 3}) {
		t.Errorf("the ratios are %v, want 0.5 and 3", got)
	}
	got := r.verdicts([]target{
		{column: "rate", of: "a", against: "b", atLeast: 2},
		{column: "rate", of: "a", atMost: 30},
		{column: "rate", of: "a", against: "absent", atLeast: 1},
	})
	want := "| a ÷ b: rate | 1.75x (0.50–3) | at least 2x | **no** |\n| a: rate | 30 (10–50) | at most 30 | yes |\n\n"
	if !strings.HasSuffix(got, want) {
		t.Errorf("the verdicts are\n%s\nand should end in\n%s", got, want)
	}
}
