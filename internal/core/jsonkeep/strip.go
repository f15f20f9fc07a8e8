package jsonkeep

import (
	"cmp"
	"encoding/json"
	"reflect"
	"strings"
)

// withoutUnknown removes from data the fields that T, and the structs in it, lack.
func withoutUnknown[T any](data []byte) ([]byte, error) { return strip(data, reflect.TypeFor[T]()) }

// strip removes the unknown fields from a JSON value that is to be decoded into type t.
func strip(value json.RawMessage, t reflect.Type) (json.RawMessage, error) {
	switch t.Kind() {
	case reflect.Pointer:
		return strip(value, t.Elem())
	case reflect.Slice, reflect.Array:
		return stripItems(value, t.Elem())
	case reflect.Map:
		return stripFields(value, func(string) reflect.Type { return t.Elem() })
	case reflect.Struct:
		types := fieldTypes(t)
		return stripFields(value, func(name string) reflect.Type { return types[name] })
	default:
		return value, nil
	}
}

func stripItems(value json.RawMessage, t reflect.Type) (_ json.RawMessage, err error) {
	items, isArray := decodeLevel[array](value)
	if !isArray {
		return value, nil
	}
	for i, item := range items {
		if items[i], err = strip(item, t); err != nil {
			return nil, err
		}
	}
	return json.Marshal(items)
}

// stripFields drops the fields for which typeOf returns nil.
func stripFields(value json.RawMessage, typeOf func(name string) reflect.Type) (_ json.RawMessage, err error) {
	fields, isObject := decodeLevel[object](value)
	if !isObject {
		return value, nil
	}
	for name, field := range fields {
		t := typeOf(name)
		if t == nil {
			delete(fields, name)
			continue
		}
		if fields[name], err = strip(field, t); err != nil {
			return nil, err
		}
	}
	return json.Marshal(fields)
}

// fieldTypes lists a struct's fields, those of embedded structs included, by their names in JSON.
func fieldTypes(t reflect.Type) map[string]reflect.Type {
	types := map[string]reflect.Type{}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && name != "-" {
			types[cmp.Or(name, field.Name)] = field.Type
		}
	}
	return types
}
