package jsonkeep

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// merge does a three-way merge of one JSON value. known is stored after a round trip through this program's types.
// So a field that only stored has is unknown to this program, and is copied into updated. A field that known
// has and updated lacks was removed on purpose, and stays removed.
func merge(stored, known, updated json.RawMessage) (json.RawMessage, error) {
	if bytes.Equal(stored, known) {
		return updated, nil
	}
	switch updated[0] {
	case '{':
		return mergeObjects(stored, known, updated)
	case '[':
		return mergeArrays(stored, known, updated)
	}
	return updated, nil
}

func mergeObjects(stored, known, updated json.RawMessage) (json.RawMessage, error) {
	storedFields, wasObject := decodeLevel[object](stored)
	if !wasObject {
		return updated, nil
	}
	knownFields, _ := decodeLevel[object](known)
	fields, _ := decodeLevel[object](updated)
	for name, storedValue := range storedFields {
		knownValue, isKnown := knownFields[name]
		value, isSet := fields[name]
		switch {
		case isSet:
			merged, err := merge(storedValue, knownValue, value)
			if err != nil {
				return nil, err
			}
			fields[name] = merged
		case !isKnown:
			fields[name] = storedValue
		}
	}
	return json.Marshal(fields)
}

func mergeArrays(stored, known, updated json.RawMessage) (json.RawMessage, error) {
	storedItems, _ := decodeLevel[array](stored)
	knownItems, _ := decodeLevel[array](known)
	if len(storedItems) != len(knownItems) {
		return updated, nil
	}
	items, _ := decodeLevel[array](updated)
	for to, from := range pair(knownItems, items) {
		merged, err := merge(storedItems[from], knownItems[from], items[to])
		if err != nil {
			return nil, err
		}
		items[to] = merged
	}
	return json.Marshal(items)
}

// pair matches the items of an array before and after an update, in which they may have been moved, added or removed.
// It maps indexes of after to indexes of before. It first pairs the items that are unchanged, then those with the
// same identity, and last those that have no identity but the same index.
func pair(before, after array) map[int]int {
	pairs := map[int]int{}
	taken := make([]bool, len(before))
	match := func(same func(from, to int) bool) {
		for to := range after {
			for from := range before {
				if _, paired := pairs[to]; !paired && !taken[from] && same(from, to) {
					pairs[to] = from
					taken[from] = true
				}
			}
		}
	}
	idsBefore := identities(before)
	idsAfter := identities(after)
	match(func(from, to int) bool { return bytes.Equal(before[from], after[to]) })
	match(func(from, to int) bool { return idsBefore[from] != "" && idsBefore[from] == idsAfter[to] })
	match(func(from, to int) bool { return from == to && idsBefore[from] == "" && idsAfter[to] == "" })
	return pairs
}

func identities(items array) []string {
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = identity(item)
	}
	return list
}

// identity returns an object's id, name or location field. If it has none of those, it combines those of the objects directly inside it.
func identity(item json.RawMessage) string {
	fields, _ := decodeLevel[object](item)
	if own := ownIdentity(fields); own != "" {
		return own
	}
	var nested strings.Builder
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		inner, _ := decodeLevel[object](fields[name])
		nested.WriteString(ownIdentity(inner))
	}
	return nested.String()
}

func ownIdentity(fields object) string {
	for _, name := range []string{"id", "name", "location"} {
		if value, ok := fields[name]; ok {
			return string(value)
		}
	}
	return ""
}
