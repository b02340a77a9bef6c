package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
)

// percentile returns the least value that p percent of values do not exceed. It is NaN for none.
func percentile(values []float64, p int) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	rank := (p*len(values) + 99) / 100
	return slices.Sorted(slices.Values(values))[max(rank, 1)-1]
}

// median returns the middle value, or the mean of the middle two. There must be at least one.
func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// growth returns the median of the last n values over that of the n before them.
func growth(values []float64, n int) float64 {
	last := len(values) - n
	return median(values[last:]) / median(values[last-n:last])
}

// spread writes the median of values with their range, if they have one.
func spread(values []float64, unit string) string {
	switch {
	case len(values) == 0:
		return ""
	case len(values) == 1 || slices.Min(values) == slices.Max(values):
		return number(values[0]) + unit
	}
	return fmt.Sprintf("%s%s (%s–%s)", number(median(values)), unit, number(slices.Min(values)), number(slices.Max(values)))
}

// number writes v with thousands apart, and with decimals only while it is small.
func number(v float64) string {
	switch {
	case math.IsInf(v, 0):
		return fmt.Sprint(v)
	case v == math.Trunc(v) || math.Abs(v) >= 100:
		return whole(int(math.Round(v)))
	case math.Abs(v) >= 10:
		return strconv.FormatFloat(v, 'f', 1, 64)
	}
	return strconv.FormatFloat(v, 'f', 2, 64)
}

func whole(n int) string {
	if -1000 < n && n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", whole(n/1000), max(n%1000, -(n%1000)))
}
