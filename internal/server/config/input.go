package config

import (
	"encoding/json"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?$`)

// appendJSON appends a schedule's input, with each number as it was written.
func (d *decoder) appendJSON(out []byte, n *yaml.Node, at Place) ([]byte, error) {
	at.line = n.Line
	defer d.leave()
	n, err := d.enter(n, at)
	if err != nil {
		return nil, err
	}
	switch n.Kind {
	case yaml.MappingNode:
		pairs, err := d.pairs(n, at, asWritten)
		if err != nil {
			return nil, err
		}
		out = append(out, '{')
		for i, p := range pairs {
			if isNull(p.value) && p.value.Value == "" {
				at.line = p.line
				return nil, at.errorf("a key has no value: write null, put a space after its colon, or put text that has a comma in quotes")
			}
			out = append(appendString(appendComma(out, i), p.key), ':')
			if out, err = d.appendJSON(out, p.value, at); err != nil {
				return nil, err
			}
		}
		return append(out, '}'), nil
	case yaml.SequenceNode:
		out = append(out, '[')
		for i, item := range n.Content {
			if out, err = d.appendJSON(appendComma(out, i), item, at); err != nil {
				return nil, err
			}
		}
		return append(out, ']'), nil
	default:
		return d.appendScalar(out, n, at)
	}
}

func (d *decoder) appendScalar(out []byte, n *yaml.Node, at Place) ([]byte, error) {
	switch tag := n.ShortTag(); {
	case n.Style == 0 && jsonNumber.MatchString(n.Value):
		return append(out, n.Value...), nil
	case tag == "!!int" || tag == "!!float":
		return nil, at.errorf("%.40s may be meant as text or as a number: put it in quotes, or write it as JSON would", n.Value)
	case tag == "!!bool":
		return append(out, strings.ToLower(n.Value)...), nil
	case tag == "!!null":
		return append(out, "null"...), nil
	}
	text, values, err := expand(n.Value)
	if err != nil {
		return out, d.unset(err, at)
	}
	d.secrets = append(d.secrets, values...)
	return appendString(out, text), at.Wrap(storable(text))
}

func appendComma(out []byte, index int) []byte {
	if index == 0 {
		return out
	}
	return append(out, ',')
}

func appendString(out []byte, text string) []byte {
	quoted, _ := json.Marshal(text)
	return append(out, quoted...)
}
