package config

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/routing"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{([A-Za-z_]\w*\})?`)

// expand replaces each ${VAR} in a value that has been parsed already, so that
// nothing in the environment can change the file's structure. It also returns the variables' values.
func expand(text string) (_ string, values []string, err error) {
	text = variable.ReplaceAllStringFunc(text, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			err = errors.New("${ is not followed by a variable's name and }: write ${NAME}, or $${ for the characters themselves")
			return ""
		}
		name := match[2 : len(match)-1]
		value, ok := os.LookupEnv(name)
		if !ok {
			err = fmt.Errorf("the environment variable %s is not set: set it, or write $${ for the characters themselves", name)
		}
		values = append(values, value)
		return value
	})
	return text, values, err
}

// naming matches the keys whose text is shown and stored anyway, as a name.
var naming = regexp.MustCompile(`^(node\.name|capability|tenant|on_fault|zone)$|(^|\]\.)(name|key|capabilities|tenants|workers|may_enqueue)(\[\d+\])?$`)

// holdsSecrets reports whether a field takes free text, which is all that a secret can be.
func (f field) holdsSecrets(at Place) bool {
	return f.value.Kind() == reflect.String && f.check == "" && !naming.MatchString(at.key)
}

// set parses text into the field. An error quotes written, the value before its
// variables were expanded, and never quotes free text: either may be a secret.
func (f field) set(text, written string) error {
	word := strings.TrimSpace(text)
	var ok bool
	var want string
	switch target := f.value.Addr().Interface().(type) {
	case *bool:
		*target, ok = booleans[strings.ToLower(word)]
		want = "true or false"
	case *int:
		n, err := strconv.ParseInt(word, 10, 32)
		*target, ok, want = int(n), err == nil, "a whole number of up to nine digits"
		if f.check == "positive" {
			ok, want = ok && n > 0, "a whole number from 1 up, or leave the key out for its default"
		}
	case *time.Duration:
		*target, ok = parseDuration(word, f.check == "instant")
		want = "a duration above zero, with its unit, like 500ms, 30s, 5m or 168h"
		if f.check == "zero" {
			_, err := time.ParseDuration(word)
			ok, want = err == nil && *target >= 0, "a duration with its unit, like 30m or 6h, or 0s for none"
		}
	case *time.Time:
		var err error
		*target, err = time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(word, " ", "T", 1)))
		ok, want = err == nil, "a date and time with its offset, like 2027-01-31T09:00:00Z or 2027-01-31T09:00:00+01:00"
	case *Date:
		_, err := time.Parse(time.DateOnly, word)
		*target, ok, want = Date(word), err == nil, "a date like 2027-12-25"
	case *Rate:
		rate, err := routing.ParseRate(word)
		*target, ok = Rate{rate.Starts, rate.Per}, err == nil
		want = "a count and a period, like 100/s, 20/m, 1000/h or 5/10s"
	case *slog.Level:
		ok, want = target.UnmarshalText([]byte(word)) == nil, "debug, info, warn or error"
	default:
		return f.setText(text, written)
	}
	if !ok {
		return fmt.Errorf("%.60q will not do: use %s", written, want)
	}
	return nil
}

func (f field) setText(text, written string) error {
	if f.check != "" {
		words := strings.Split(f.check, "|")
		if text = strings.ToLower(strings.TrimSpace(text)); !slices.Contains(words, text) {
			return unknown("value", written, words)
		}
	}
	f.value.SetString(text)
	return storable(text)
}

func storable(text string) error {
	return need(utf8.ValidString(text) && !strings.ContainsRune(text, 0), "this is not text: use UTF-8 without NUL")
}

var booleans = map[string]bool{
	"true": true, "yes": true, "on": true, "1": true,
	"false": false, "no": false, "off": false, "0": false,
}

func parseDuration(text string, zeroIsInstant bool) (time.Duration, bool) {
	d, err := time.ParseDuration(text)
	if d == 0 && zeroIsInstant {
		d = time.Microsecond // The database keeps nothing finer.
	}
	return d, err == nil && d > 0
}

// String returns the rate as it may be written, like "100/1s", or "" for none.
func (r Rate) String() string {
	if r.Count == 0 {
		return ""
	}
	return fmt.Sprintf("%d/%s", r.Count, r.Per)
}
