package sift

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// LongestText is the most characters that a search may have. No key is longer.
const LongestText = 2000

const punctuation = `{}[]:,`

var spacedPunctuation = regexp.MustCompile(`\s*([{}\[\]:,])\s*`)

// Pattern returns the regular expression, for PostgreSQL's ~, that finds text as a person means it: in any letter
// case, also as JSON escapes it, and, if it looks like JSON, however that is spaced.
func Pattern(text string) string {
	isJSON := strings.ContainsAny(text, `"[`)
	if isJSON {
		text = spacedPunctuation.ReplaceAllString(text, "$1")
	}
	var pattern strings.Builder
	for _, r := range text {
		switch {
		case isJSON && strings.ContainsRune(punctuation, r):
			pattern.WriteString(`\s*` + regexp.QuoteMeta(string(r)) + `\s*`)
		case r == '"' || r == '\\' || r < ' ':
			quoted, _ := json.Marshal(string(r)) // A text cannot fail.
			pattern.WriteString(anyOf(string(r), string(quoted[1:len(quoted)-1])))
		default:
			pattern.WriteString(anyOf(cases(r)...))
		}
	}
	return pattern.String()
}

// NamePattern returns the regular expression for a whole name in any letter case.
func NamePattern(name string) string {
	var pattern strings.Builder
	for _, r := range name {
		pattern.WriteString(anyOf(cases(r)...))
	}
	return "^" + pattern.String() + "$"
}

// cases spells out a letter's forms, since the database's lower() knows only ASCII in the C locale.
func cases(r rune) []string {
	upper := unicode.ToUpper(r)
	forms := []rune{r, upper, unicode.ToLower(upper)}
	if upper == 'Σ' {
		forms = append(forms, 'ς')
	}
	var texts []string
	for _, form := range forms {
		// A database in Latin-1 would refuse the capitals of µ and ÿ.
		if (r > unicode.MaxLatin1 || form <= unicode.MaxLatin1) && !slices.Contains(texts, string(form)) {
			texts = append(texts, string(form))
		}
	}
	return texts
}

func anyOf(texts ...string) string {
	for i, text := range texts {
		texts[i] = regexp.QuoteMeta(text)
	}
	if len(texts) == 1 {
		return texts[0]
	}
	return "(?:" + strings.Join(texts, "|") + ")"
}
