package journal

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestAnyTornJournalYieldsItsWholeRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var file []byte
		var records []Record
		for _, line := range rapid.SliceOf(rapid.SliceOf(rapid.Byte())).Draw(t, "lines") {
			record := Record{Kind: KindInput, Key: rapid.String().Draw(t, "key"), Data: line}
			head, data, err := encode(record)
			if err != nil {
				t.Fatal(err)
			}
			file = slices.Concat(file, head, data)
			record.End = int64(len(file))
			records = append(records, record)
		}
		cut := rapid.IntRange(0, len(file)).Draw(t, "cut")
		torn := slices.Concat(file[:cut], make([]byte, rapid.IntRange(0, 200).Draw(t, "zeros")))
		journal := NewReader(bytes.NewReader(torn))
		for _, want := range records {
			got, ok, err := journal.Next()
			if err != nil || ok != bytes.HasPrefix(torn, file[:want.End]) {
				t.Fatalf("record ending at %d, cut at %d: %v, %v", want.End, cut, ok, err)
			}
			if !ok {
				break
			}
			if got.Key != want.Key || got.End != want.End || !bytes.Equal(got.Data, want.Data) {
				t.Fatalf("got %+v, want %+v", got, want)
			}
		}
		if _, ok, err := journal.Next(); ok || err != nil {
			t.Fatalf("the tail gave %v, %v", ok, err)
		}
	})
}
