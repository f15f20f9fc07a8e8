package netrule

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/dispatch/dispatch/internal/core/team"
)

func TestEntries(t *testing.T) {
	for _, entry := range []string{"", "https://a.test", "10.0.0.0/8", "a.*.test", "*a.test", "a.test:", "a.test:99999", "a b", "*.10.0.0.1", "a..test"} {
		if CheckEntry(entry) == nil {
			t.Errorf("%q was accepted", entry)
		}
		if reason := New(nil, []team.Network{{Deny: []string{entry}}}).Decide(Target{"pypi.org", 443}).Refusal; reason == "" {
			t.Errorf("%q left the network open", entry)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		host := rapid.StringMatching(`([a-zA-Z0-9üß_Ａ-]{1,4}[.。]){0,2}[a-zA-Z0-9]{1,3}\.?`).Draw(t, "host")
		name, err := canonicalHost(host)
		if err != nil {
			return
		}
		if again, err := canonicalHost(strings.ToUpper(name) + "."); again != name {
			t.Fatalf("%q became %q, %v", name, again, err)
		}
		if reason := New(nil, []team.Network{{Allow: []string{"*", name}}, {Deny: []string{host}}}).Decide(Target{name, 443}).Refusal; !strings.Contains(reason, "denied") {
			t.Fatalf("got %q", reason)
		}
	})
}
