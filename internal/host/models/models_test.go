package models

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/credential"
	"github.com/dispatch/dispatch/internal/core/run"
)

func TestOnlyAMembersOwnBaseURLMustBePublic(t *testing.T) {
	for _, c := range []struct {
		name, source, suppliedBy, user string
		want                           bool
	}{
		{"a member's own", credential.FromCaller, "mia", "mia", true},
		{"of unknown origin, in a member's run", credential.FromCaller, "", "mia", true},
		{"the owner's own", credential.FromCaller, run.Owner, run.Owner, false},
		{"the owner's, in a run with a member's rights", credential.FromCaller, run.Owner, "mia", false},
		{"a stored one", credential.FromStore, run.Owner, "mia", false},
	} {
		key := credential.Credential{Key: "key", BaseURL: "http://127.0.0.1:1", SuppliedBy: c.suppliedBy}
		if got := new(Service).upstreamOf(key, c.source, c.user).PublicOnly; got != c.want {
			t.Errorf("%s: PublicOnly is %v", c.name, got)
		}
	}
}
