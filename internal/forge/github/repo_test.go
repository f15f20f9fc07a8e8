package github

import "testing"

func TestAddresses(t *testing.T) {
	want := Repo{Owner: "acme", Name: "app.js"}
	for _, c := range []struct {
		base, api   string
		ours, other []string
	}{
		{"", "https://api.github.com",
			[]string{
				"https://github.com/acme/app.js", "https://me@WWW.GitHub.com:443/acme/app.js.git/", "git@github.com:acme/app.js.git",
				"github.com:/acme/app.js", "ssh://git@ssh.github.com:443/acme/app.js.git",
			},
			[]string{
				"https://github.com.example.com/acme/app", "https://github.com@example.com/acme/app", "https://github.com:8443/acme/app",
				"https://github.com/acme/..", "https://github.com/acme/app/tree/main", "/srv/github.com:acme/app", "git@example.com:acme/app", "",
			}},
		{"https://corp.ghe.com", "https://api.corp.ghe.com", []string{"corp@corp.ghe.com:acme/app.js.git"}, []string{"git@github.com:acme/app"}},
		{"https://git.example.com:8443/", "https://git.example.com:8443/api/v3",
			[]string{"ssh://git@git.example.com:122/acme/app.js"}, []string{"https://git.example.com/acme/app"}},
	} {
		b, err := New(Config{BaseURL: c.base})
		if err != nil || b.api != c.api {
			t.Fatalf("%q: got %+v, %v", c.base, b, err)
		}
		for _, remote := range append(c.ours, b.CloneURL(want)) {
			if got, ok := b.Repo(remote); !ok || got != want {
				t.Errorf("%s: got %v, %v", remote, got, ok)
			}
		}
		for _, remote := range c.other {
			if got, ok := b.Repo(remote); ok {
				t.Errorf("%s: got %v", remote, got)
			}
		}
	}
}
