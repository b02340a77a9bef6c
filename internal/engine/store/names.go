package store

import (
	"encoding/json"
	"slices"
)

// nameSet is a sorted list of names that can be part of a map's key. It holds their JSON, or nothing if there are none.
type nameSet string

func setOf(names []string) nameSet {
	if len(names) == 0 {
		return ""
	}
	return nameSet(encode(slices.Compact(slices.Sorted(slices.Values(names)))))
}

func (s *nameSet) UnmarshalJSON(text []byte) error {
	var names []string
	err := json.Unmarshal(text, &names)
	*s = setOf(names)
	return err
}

func (s nameSet) MarshalJSON() ([]byte, error) { return []byte(s), nil }
