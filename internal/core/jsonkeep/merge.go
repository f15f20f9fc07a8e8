package jsonkeep

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
)

// merge is a three-way merge. known is stored as this program sees it, so what only stored has is unknown here,
// and is added to updated. What known has and updated lacks was removed on purpose.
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
	storedFields, wasObject := as[object](stored)
	if !wasObject {
		return updated, nil
	}
	knownFields, _ := as[object](known)
	fields, _ := as[object](updated)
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
	storedItems, _ := as[array](stored)
	knownItems, _ := as[array](known)
	if len(storedItems) != len(knownItems) {
		return updated, nil
	}
	items, _ := as[array](updated)
	for to, from := range pair(knownItems, items) {
		merged, err := merge(storedItems[from], knownItems[from], items[to])
		if err != nil {
			return nil, err
		}
		items[to] = merged
	}
	return json.Marshal(items)
}

// pair maps the index of each updated item to that of the item it was. Items may have moved, come and gone.
// Unchanged items are paired first, then those with the same identity, and last those with none that are in the same place.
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
	was, is := identities(before), identities(after)
	match(func(from, to int) bool { return bytes.Equal(before[from], after[to]) })
	match(func(from, to int) bool { return was[from] != "" && was[from] == is[to] })
	match(func(from, to int) bool { return from == to && was[from] == "" && is[to] == "" })
	return pairs
}

func identities(items array) []string {
	list := make([]string, len(items))
	for i, item := range items {
		list[i] = identity(item)
	}
	return list
}

// identity is an object's id, name or location. For one with none, it is that of the objects directly in it.
func identity(item json.RawMessage) string {
	fields, _ := as[object](item)
	if own := ownIdentity(fields); own != "" {
		return own
	}
	var nested strings.Builder
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		inner, _ := as[object](fields[name])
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
