package connect

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
)

// No error here quotes a value, or pgx's parser, which would: any part of a malformed string may be a password.
var (
	errMalformed = errors.New("is not a PostgreSQL URL, or has a bad parameter or certificate file: " +
		"write it like postgres://user:password@host:5432/name, with punctuation in the password percent-encoded")
	errStray    = errors.New("has a stray @ or /: percent-encode the punctuation in its password")
	errHostaddr = errors.New("has a hostaddr for which there is no host: give each address a host's name, or write the address as the host")
	errScheme   = errors.New("is not a PostgreSQL URL: write it like postgres://user:password@host:5432/name")
)

// Parse reads a connection string as psql takes it, or as JDBC, SQLAlchemy, Prisma, Npgsql or PDO do.
// An error completes a sentence that starts with the string's name, and holds no password.
func Parse(text string) (*pgxpool.Config, error) {
	s, err := split(unwrap(text))
	if err != nil {
		return nil, err
	}
	t, err := translate(s)
	if err != nil {
		return nil, err
	}
	config, err := pgxpool.ParseConfig(t.join(s.address))
	if err != nil {
		return nil, errMalformed
	}
	return config, t.finish(config.ConnConfig)
}

// source is a connection string, taken apart.
type source struct {
	// address is a URL up to its query, or empty if all is in parameters.
	address    string
	parameters []parameter
	dialect    dialect
}

type parameter struct{ key, value string }

type dialect int

const (
	// libpq is also what most frameworks write. A parameter that no client knows is for the server.
	libpq dialect = iota
	jdbc
	npgsql
)

var (
	quoted     = regexp.MustCompile(`^(?:psql\s+)?(?:'([^']*)'|"([^"]*)"|(\S+://\S*))$`)
	anyURL     = regexp.MustCompile(`^(?is)(jdbc:[\w:-]+:|[\w+.:-]+://)`)
	ourURL     = regexp.MustCompile(`^(?is)(?:r2dbc:(?:pool:)?)?(?:postgres(?:ql)?|postgis|pgsql|pgx5?|ecto)(?:\+\w+)?://(.*)`)
	jdbcURL    = regexp.MustCompile(`^(?is)jdbc:postgres(?:ql)?:(//)?(.*)`)
	semicolons = regexp.MustCompile(`(?i)(^|;)\s*(host|server|data source)\s*=[^=;]*;|;\s*(host|server|data source)\s*=[^=;]*$`)

	spacedPair    = regexp.MustCompile(`^(?s)\s*([\w.]+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|[^\s\\])*|$))`)
	escape        = regexp.MustCompile(`(?s)\\(.)`)
	semicolonPair = regexp.MustCompile(`^[\s;]*([\w -]+?)\s*=\s*(?:"((?:""|[^"])*)"|'((?:''|[^'])*)'|([^;]*?))\s*(?:;[\s;]*|$)`)
)

// unwrap removes what comes along when a string is copied from a provider's console or a file.
func unwrap(text string) string {
	text = strings.TrimLeft(strings.TrimRight(text, "\r\n"), "\uFEFF \t\r\n")
	if m := quoted.FindStringSubmatch(strings.TrimSpace(text)); m != nil {
		return m[1] + m[2] + m[3]
	}
	return text
}

func split(text string) (source, error) {
	if m := jdbcURL.FindStringSubmatch(text); m != nil {
		rest := m[2]
		if m[1] == "" || strings.HasPrefix(rest, "/") { // JDBC knows no sockets.
			rest = "localhost/" + strings.TrimPrefix(rest, "/")
		}
		return splitURL(rest, jdbc, url.QueryUnescape)
	}
	if m := ourURL.FindStringSubmatch(text); m != nil {
		return splitURL(m[1], libpq, url.PathUnescape)
	}
	if anyURL.MatchString(text) {
		return source{}, errScheme
	}
	if rest, isPDO := strings.CutPrefix(text, "pgsql:"); isPDO || semicolons.MatchString(text) {
		return splitPairs(rest, npgsql, semicolonPair, func(m []string) string {
			return strings.ReplaceAll(m[2], `""`, `"`) + strings.ReplaceAll(m[3], "''", "'") + m[4]
		})
	}
	return splitPairs(text, libpq, spacedPair, func(m []string) string { return escape.ReplaceAllString(m[2]+m[3], "$1") })
}

// splitURL is given what follows the scheme.
func splitURL(rest string, d dialect, unescape func(string) (string, error)) (source, error) {
	var user string
	if at := strings.IndexAny(rest, "@/"); at >= 0 && rest[at] == '@' {
		user, rest = rest[:at+1], rest[at+1:]
	}
	place, query, _ := strings.Cut(rest, "?")
	if strings.Contains(place, "@") { // Part of the password would become a name, which errors quote.
		return source{}, errStray
	}
	s := source{address: "postgres://" + user + place, dialect: d}
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		key, value, hasValue := strings.Cut(pair, "=")
		key, badKey := unescape(key)
		value, badValue := unescape(value)
		if cmp.Or(badKey, badValue) != nil || !hasValue && d != jdbc {
			return source{}, errMalformed
		}
		s.parameters = append(s.parameters, parameter{key, value})
	}
	return s, nil
}

func splitPairs(text string, d dialect, pair *regexp.Regexp, value func(match []string) string) (source, error) {
	s := source{dialect: d}
	for strings.TrimSpace(text) != "" {
		m := pair.FindStringSubmatch(text)
		if m == nil {
			return source{}, errMalformed
		}
		s.parameters, text = append(s.parameters, parameter{m[1], value(m)}), text[len(m[0]):]
	}
	return s, nil
}

// join writes the string that pgx reads.
func (t *translation) join(address string) string {
	var pairs []string
	for _, key := range t.values.names() {
		if address == "" {
			pairs = append(pairs, key+"='"+strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(t.values[key])+"'")
		} else {
			pairs = append(pairs, strings.ReplaceAll(url.QueryEscape(key)+"="+url.QueryEscape(t.values[key]), "+", "%20"))
		}
	}
	if address == "" {
		return strings.Join(pairs, " ")
	}
	return strings.TrimSuffix(address+"?"+strings.Join(pairs, "&"), "?")
}
