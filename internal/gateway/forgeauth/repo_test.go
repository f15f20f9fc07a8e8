package forgeauth

import (
	"testing"

	"github.com/dispatch/dispatch/internal/core/credential"
)

func TestATokenServesOnlyItsOwnServer(t *testing.T) {
	t.Parallel()
	gitea := credential.Credential{Provider: credential.Gitea, BaseURL: "https://example.com/git/api/v1/"}
	gitlab := credential.Credential{Provider: credential.GitLab}
	for _, test := range []struct {
		credential     credential.Credential
		upstream, want string
	}{
		{gitea, "https://Example.com:443/git/acme/app.git", "acme/app"},
		{gitea, "git@example.com:acme/app.git", "acme/app"},
		{gitea, "ssh://git@example.com:2222/acme/.github", "acme/.github"},
		{gitea, "https://example.com/acme/app", ""},
		{gitea, "https://example.com:8443/git/acme/app", ""},
		{gitea, "https://example.com.evil.test/git/acme/app", ""},
		{gitea, "https://example.com/git/acme/../../admin", ""},
		{gitlab, "https://gitlab.com/acme/tools/app/", "acme/tools/app"},
		{gitlab, "https://gitlab.com/acme/../app", ""},
		{gitlab, "/home/ada/app", ""},
	} {
		if path, found := pathOn(test.credential, test.upstream); found != (test.want != "") || (found && path != test.want) {
			t.Errorf("%s is %q (%v), want %q", test.upstream, path, found, test.want)
		}
	}
}
