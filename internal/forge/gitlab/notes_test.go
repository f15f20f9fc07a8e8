package gitlab

import "testing"

func TestRequestNotesNameOnlyWhoWasAdded(t *testing.T) {
	for text, want := range map[string]string{
		"assigned to @a.b and unassigned @c":                                "@a.b",
		"assigned to @a, @b, and @c":                                        "@a, @b, and @c",
		"requested review from @a and @b and removed review request for @c": "@a and @b",
		"unassigned @a": "",
	} {
		var got string
		if parts := requestNote.FindStringSubmatch(text); parts != nil {
			got = parts[2]
		}
		if got != want {
			t.Errorf("%q names %q", text, got)
		}
	}
}
