package jsonkeep

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
)

type base struct {
	Big int64 `json:"big,omitempty"`
}

type item struct {
	Name  string `json:"name,omitempty"`
	Count int    `json:"count,omitempty"`
}

type wrapper struct {
	Item item `json:"item"`
}

// strictItem refuses unknown fields, as the types of requests do.
type strictItem item

func (s *strictItem) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode((*item)(s))
}

type record struct {
	base
	Text    string          `json:"text,omitempty"`
	One     item            `json:"one,omitzero"`
	Maybe   *item           `json:"maybe,omitempty"`
	List    []item          `json:"list,omitempty"`
	Wrapped []wrapper       `json:"wrapped,omitempty"`
	ByName  map[string]item `json:"byName,omitempty"`
	Strict  []strictItem    `json:"strict,omitempty"`
	Raw     json.RawMessage `json:"raw,omitempty"`
}

func TestUnknownFieldsOutlastARewrite(t *testing.T) {
	for name, c := range map[string]struct {
		stored string
		change func(*record)
		want   string
	}{
		"at the top, with every digit": {
			`{"big":9007199254740993,"new":9007199254740995,"text":"a"}`, func(r *record) { r.Text = "b" },
			`{"big":9007199254740993,"new":9007199254740995,"text":"b"}`,
		},
		"a cleared field stays cleared": {`{"text":"a","new":1}`, func(r *record) { r.Text = "" }, `{"new":1}`},
		"nested":                        {`{"one":{"count":1,"new":[1]}}`, func(r *record) { r.One.Count++ }, `{"one":{"count":2,"new":[1]}}`},
		"in an object that looks empty": {`{"one":{"new":1}}`, func(r *record) { r.Text = "b" }, `{"one":{"new":1},"text":"b"}`},
		"in an object that is then set": {`{"one":{"new":1}}`, func(r *record) { r.One.Count = 1 }, `{"one":{"count":1,"new":1}}`},
		"a removed object takes them":   {`{"maybe":{"new":1}}`, func(r *record) { r.Maybe = nil }, `{}`},
		"in a map": {
			`{"byName":{"a":{"new":1},"b":{"new":2}}}`, func(r *record) { delete(r.ByName, "a") }, `{"byName":{"b":{"new":2}}}`,
		},
		"items that move and change": {
			`{"list":[{"name":"a","new":1},{"name":"b","new":2},{"name":"c","new":3}]}`,
			func(r *record) { r.List = []item{{Name: "d"}, {Name: "c", Count: 1}, {Name: "a"}} },
			`{"list":[{"name":"d"},{"name":"c","count":1,"new":3},{"name":"a","new":1}]}`,
		},
		"items with no name that move": {
			`{"list":[{"count":1,"new":1},{"count":2,"new":2}]}`, func(r *record) { r.List = slices.Delete(r.List, 0, 1) },
			`{"list":[{"count":2,"new":2}]}`,
		},
		"items with no name that change": {
			`{"list":[{"count":1,"new":1}]}`, func(r *record) { r.List[0].Count = 5 }, `{"list":[{"count":5,"new":1}]}`,
		},
		"items named by a part": {
			`{"wrapped":[{"item":{"name":"a"},"new":1},{"item":{"name":"b"},"new":2}]}`,
			func(r *record) { r.Wrapped = []wrapper{{item{Name: "b", Count: 1}}} },
			`{"wrapped":[{"item":{"name":"b","count":1},"new":2}]}`,
		},
		"inside a strict type": {
			`{"big":1,"strict":[{"name":"a","new":1}],"raw":[{"x":1}]}`, func(r *record) { r.Strict[0].Count = 1 },
			`{"big":1,"strict":[{"name":"a","count":1,"new":1}],"raw":[{"x":1}]}`,
		},
		"raw JSON is replaced whole": {
			`{"raw":{"a":1},"new":1}`, func(r *record) { r.Raw = json.RawMessage(`{"b":2}`) }, `{"raw":{"b":2},"new":1}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var r record
			if err := Unmarshal([]byte(c.stored), &r); err != nil {
				t.Fatal(err)
			}
			c.change(&r)
			got, err := MarshalOver([]byte(c.stored), &r)
			if err != nil {
				t.Fatal(err)
			}
			if !reflect.DeepEqual(decode(t, got), decode(t, []byte(c.want))) {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}

func TestAWrongTypeIsStillAnError(t *testing.T) {
	for _, data := range []string{`{"text":1}`, `{"list":{}}`, `{"text":`, ``} {
		if err := Unmarshal([]byte(data), new(record)); err == nil {
			t.Errorf("%q was read", data)
		}
	}
}

func decode(t *testing.T, data []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}
