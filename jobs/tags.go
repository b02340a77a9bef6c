package jobs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/plumbing/storable"
)

// The bounds that sluice.read_tags has too.
const (
	mostTags        = 16
	longestTagName  = 100
	longestTagValue = 255
)

// Tags are up to 16 pairs of text to find jobs by. A name has 1 to 100 characters and no colon, and a value up to 255.
type Tags map[string]string

// ParseTags reads pairs that are each written name:value. It returns nil for none.
func ParseTags(pairs ...string) (Tags, error) {
	var tags Tags
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, ":")
		if !ok {
			return nil, invalidError{fmt.Errorf("the tag %.60q has no colon: write it like customer:c-17", pair)}
		}
		if earlier, ok := tags[name]; ok && earlier != value {
			return nil, invalidError{fmt.Errorf("the tag %.60q is given twice, and a job has one value for it: keep one", name)}
		}
		tags = tags.with(name, value)
	}
	if err := tags.Validate(); err != nil {
		return nil, invalidError{err}
	}
	return tags, nil
}

// UnmarshalJSON adds an object's pairs. It refuses a value that is no string, where null would otherwise become the empty one.
func (t *Tags) UnmarshalJSON(data []byte) error {
	var pairs map[string]any
	if json.Unmarshal(data, &pairs) != nil {
		return errors.New(`tags is not an object: write it like {"customer": "c-17"}`)
	}
	for name, value := range pairs {
		text, ok := value.(string)
		if !ok {
			return fmt.Errorf("tags.%.100s is not a string: put it in quotes, or leave it out", name)
		}
		*t = t.with(name, text)
	}
	return nil
}

// with leaves t as it is, since other requests may share it.
func (t Tags) with(name, value string) Tags {
	tags := make(Tags, len(t)+1)
	maps.Copy(tags, t)
	tags[name] = value
	return tags
}

// Pairs writes each tag as name:value, in order of name.
func (t Tags) Pairs() []string {
	pairs := slices.Sorted(maps.Keys(t))
	for i, name := range pairs {
		pairs[i] = name + ":" + t[name]
	}
	return pairs
}

// Validate reports what is wrong with the tags of one job.
func (t Tags) Validate() error {
	if len(t) > mostTags {
		return fmt.Errorf("tags has %d pairs: a job has at most %d", len(t), mostTags)
	}
	for name, value := range t {
		if name == "" || utf8.RuneCountInString(name) > longestTagName || strings.Contains(name, ":") || name != strings.Trim(name, " \t\r\n") {
			return fmt.Errorf("tags has the name %.60q: use 1 to %d characters, with no colon and no space at either end", name, longestTagName)
		}
		if length := utf8.RuneCountInString(value); length > longestTagValue {
			return fmt.Errorf("tags.%s has %d characters: use at most %d", name, length, longestTagValue)
		}
		if err := cmp.Or(storable.Text("a name in tags", name), storable.Text("tags."+name, value)); err != nil {
			return err
		}
	}
	return nil
}
