package source

import "testing"

func TestResolveURL(t *testing.T) {
	for _, c := range [][3]string{
		{"https://host/org/app.git", "../lib.git", "https://host/org/lib.git"},
		{"https://host/app", "../../../lib", "https://host/lib"},
		{"git@host:org/app", "../../other/lib", "git@host:other/lib"},
		{"file:///srv/app/", "./lib", "file:///srv/app/lib"},
		{"/srv/app.git", "../lib.git", "/srv/lib.git"},
		{"/srv/app.git", "git@host:lib", "git@host:lib"},
	} {
		if got := resolveURL(c[0], c[1]); got != c[2] {
			t.Errorf("%s in %s: got %s, want %s", c[1], c[0], got, c[2])
		}
	}
}
