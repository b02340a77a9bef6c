package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Aliases let a small file stand for a huge or an endless one.
const (
	maxDepth    = 100
	maxExpanded = 32 << 20
)

// A decoder fills the structs from YAML's tree. The library's own decoding
// would round numbers, read 010 as 8 and quote secrets in its errors, and could
// not say which worker a mistake belongs to.
type decoder struct {
	overridden   func(key string) bool // by a flag or a variable
	databaseOnly bool
	depth        int
	expanded     int
	secrets      []string
}

// A field is a place in the structs that a key fills.
type field struct {
	name, check string
	value       reflect.Value
}

func fieldsOf(v reflect.Value) []field {
	var fields []field
	for f, value := range v.Fields() {
		if name, ok := f.Tag.Lookup("yaml"); ok {
			fields = append(fields, field{name, f.Tag.Get("check"), value})
		}
	}
	return fields
}

// enter follows an alias and keeps count. The caller defers leave.
func (d *decoder) enter(n *yaml.Node, at Place) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	const perNode = 32
	d.depth++
	d.expanded += perNode + len(n.Value)
	switch {
	case d.depth > maxDepth:
		return nil, at.errorf("this is nested over %d deep, or an alias holds itself: flatten it", maxDepth)
	case d.expanded > maxExpanded:
		return nil, at.errorf("the file's aliases expand to over %d MiB: use fewer", maxExpanded>>20)
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		return nil, at.errorf("YAML tags mean nothing here: put a value that starts with ! in quotes")
	}
	return n, nil
}

func (d *decoder) leave() { d.depth-- }

func (d *decoder) decode(n *yaml.Node, f field, at Place) error {
	at.line = n.Line
	defer d.leave()
	n, err := d.enter(n, at)
	if err != nil {
		return err
	}
	switch target := f.value.Addr().Interface().(type) {
	case *json.RawMessage:
		*target, err = d.appendJSON(nil, n, at)
		return err
	case *time.Time, *Rate:
		return d.scalar(n, f, at)
	case *Token:
		if n.Kind == yaml.ScalarNode {
			*target = bareToken("")
			return d.scalar(n, field{value: reflect.ValueOf(&target.Token).Elem()}, at)
		}
	}
	switch f.value.Kind() {
	case reflect.Pointer:
		f.value.Set(reflect.New(f.value.Type().Elem()))
		return d.decode(n, field{f.name, f.check, f.value.Elem()}, at)
	case reflect.Struct:
		return d.section(n, f.value, at)
	case reflect.Slice:
		return d.list(n, f, at)
	case reflect.Map:
		return d.dictionary(n, f.value, at)
	default:
		return d.scalar(n, f, at)
	}
}

func (d *decoder) scalar(n *yaml.Node, f field, at Place) error {
	if n.Kind != yaml.ScalarNode {
		return at.errorf("this takes one value, and has a list or keys: put text that starts with [ or { in quotes")
	}
	text, values, err := expand(n.Value)
	if err != nil {
		return d.unset(err, at)
	} else if f.holdsSecrets(at) {
		d.secrets = append(d.secrets, values...)
	}
	return at.Wrap(f.set(text, n.Value))
}

// unset excuses a variable that the command has no use for.
func (d *decoder) unset(err error, at Place) error {
	if d.databaseOnly && !strings.HasPrefix(at.key, "database.") {
		return nil
	}
	return at.Wrap(err)
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, at Place) error {
	fields := fieldsOf(v)
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	if n.Kind != yaml.MappingNode {
		return at.errorf("this takes keys, as in {%s: ...}", names[0])
	}
	pairs, err := d.pairs(n, at, strings.ToLower)
	if err != nil {
		return err
	}
	for _, p := range pairs {
		at.line = p.line
		i := slices.Index(names, p.key)
		switch {
		case i < 0:
			return at.Wrap(unknownKey(p, names, at))
		case at.entry == "" && at.key != "" && d.overridden(at.under(p.key).key):
		case isNull(p.value) && (p.key != "input" || p.value.Value == ""):
		default:
			if err := d.decode(p.value, fields[i], at.under(p.key)); err != nil {
				return err
			}
		}
	}
	return nil
}

var wordLike = regexp.MustCompile(`^[\pL_ .-]{1,40}$|^[\pL_]{1,20}\d$`)

// unknownKey names the key, unless a slip of punctuation may have made a secret into one.
func unknownKey(p pair, known []string, at Place) error {
	near := closest(p.key, known) != ""
	switch {
	case strings.ContainsAny(p.key, ":="):
		return errors.New("a key and its value are run together: part them with a colon and a space")
	case !near && (!wordLike.MatchString(p.key) || strings.HasPrefix(at.key, "http.tokens")):
		return fmt.Errorf("unknown key; use %s", oneOf(known))
	case !near && isNull(p.value):
		return fmt.Errorf("unknown key with no value: use %s, and put text that has a comma in quotes", oneOf(known))
	}
	return unknown("key", p.key, known)
}

func (d *decoder) list(n *yaml.Node, f field, at Place) error {
	if n.Kind != yaml.SequenceNode {
		return at.errorf("this takes a list: write [a, b], or start each entry with a dash")
	}
	f.value.Set(reflect.MakeSlice(f.value.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		here, element := at, f.value.Index(i)
		here.key, here.line = fmt.Sprintf("%s[%d]", at.key, i), item.Line
		if element.Kind() == reflect.Struct && element.FieldByName("Place").IsValid() {
			here.entry, here.key = here.key+nameOf(item), ""
			element.FieldByName("Place").Set(reflect.ValueOf(here))
		}
		if isNull(item) && item.Value == "" {
			return here.errorf("this entry is empty: fill it in, or remove it")
		}
		if err := d.decode(item, field{check: f.check, value: element}, here); err != nil {
			return err
		}
	}
	return nil
}

// nameOf finds an entry's name ahead of its other keys, for their errors.
func nameOf(n *yaml.Node) string {
	for i := 0; n.Kind == yaml.MappingNode && i < len(n.Content); i += 2 {
		if strings.EqualFold(n.Content[i].Value, "name") {
			return fmt.Sprintf(" %.60q", n.Content[i+1].Value)
		}
	}
	return ""
}

// dictionary decodes env, headers or tags, whose keys keep their letter case.
func (d *decoder) dictionary(n *yaml.Node, v reflect.Value, at Place) error {
	if n.Kind != yaml.MappingNode {
		return at.errorf("this takes names and values, as in {NAME: value}")
	}
	pairs, err := d.pairs(n, at, asWritten)
	if err != nil {
		return err
	}
	values := make(map[string]string, len(pairs))
	for _, p := range pairs {
		at.line = p.line
		if p.key == "" || strings.ContainsAny(p.key, ":= ") || isNull(p.value) && p.value.Value == "" {
			return at.errorf(`an entry is not NAME: value; put text that has a comma in quotes, and write "" for an empty value`)
		}
		var value string
		if err := d.decode(p.value, field{value: reflect.ValueOf(&value).Elem()}, at.under(p.key)); err != nil {
			return err
		}
		values[p.key] = value
	}
	v.Set(reflect.ValueOf(values))
	return nil
}

type pair struct {
	key   string
	line  int
	value *yaml.Node
}

func asWritten(key string) string { return key }

// pairs returns a mapping's own keys, then those that it merges in with <<.
func (d *decoder) pairs(n *yaml.Node, at Place, fold func(string) string) ([]pair, error) {
	var own, merged []pair
	seen := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		key, value := cmp.Or(n.Content[i].Alias, n.Content[i]), n.Content[i+1]
		p := pair{fold(key.Value), key.Line, value}
		at.line = key.Line
		d.expanded += 32 + len(key.Value)
		switch {
		case key.Kind != yaml.ScalarNode:
			return nil, at.errorf("a key is a list or has keys: put text that starts with [ or { in quotes")
		case key.Tag == "!!merge":
			more, err := d.merge(value, at, fold)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		case seen[p.key] != 0:
			return nil, at.errorf("key %.60q is also on line %d: keep one", p.key, seen[p.key])
		default:
			own, seen[p.key] = append(own, p), p.line
		}
	}
	for _, p := range merged {
		if seen[p.key] == 0 {
			own, seen[p.key] = append(own, p), p.line
		}
	}
	return own, nil
}

func (d *decoder) merge(n *yaml.Node, at Place, fold func(string) string) ([]pair, error) {
	defer d.leave()
	n, err := d.enter(n, at)
	switch {
	case err != nil:
		return nil, err
	case n.Kind == yaml.MappingNode:
		return d.pairs(n, at, fold)
	case n.Kind != yaml.SequenceNode:
		return nil, at.errorf("<< merges keys: give it an alias of some, like *defaults")
	}
	var all []pair
	for _, item := range n.Content {
		more, err := d.merge(item, at, fold)
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

func isNull(n *yaml.Node) bool { return n.ShortTag() == "!!null" }
