//go:build unix

package sandbox

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the golden Seatbelt profiles")

const macSpace = "/Users/ada/data/spaces/s1"

var mac = view{
	dataDir: "/Users/ada/data", homes: []string{"/Users/ada"}, blanks: []string{"/usr/local/etc/npmrc"},
	mounts: []mount{
		{bindReadOnly, "/usr", "/usr"},
		{bindOptional, "/Users/ada/.nvm/v22/bin", "/Users/ada/.nvm/v22/bin"},
		{symlink, "/Users/ada/.nvm/v22/bin", "/Users/ada/.nvm/current/bin"},
	},
}

func resolveOnMac(path string) string {
	if within("/tmp", path) {
		return "/private" + path
	}
	return path
}

func TestSeatbeltProfiles(t *testing.T) {
	tree := macSpace + "/work/app"
	for name, p := range map[string]Policy{
		"agent": {
			Writable: []string{tree}, ReadOnly: []string{"/Users/ada/data/mirrors/app", tree + "/docs/fixed"},
			Home: macSpace + "/home", Temp: "/tmp/s1", Gateway: "127.0.0.1:50123",
		},
		"read-only": {Writable: []string{tree}, ReadOnly: []string{tree}, Home: macSpace + "/home"},
	} {
		args, err := seatbeltArguments(mac, p, resolveOnMac)
		if err != nil {
			t.Fatal(err)
		}
		got, file := strings.Join(args, "\n")+"\n", filepath.Join("testdata", name+".golden")
		if *update {
			if err := os.WriteFile(file, []byte(got), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(file); err != nil || got != string(want) {
			t.Errorf("%s differs (%v); -update rewrites it:\n%s", file, err, got)
		}
	}
}

func TestAPathIsNeverPartOfASeatbeltProfile(t *testing.T) {
	const odd = "/work/a \"b\")) (allow default) ;=\\\né"
	plain, plainErr := seatbeltArguments(mac, Policy{Home: "/work/" + strings.Repeat("a", len(odd)-len("/work/"))}, resolveOnMac)
	args, err := seatbeltArguments(mac, Policy{Home: odd}, resolveOnMac)
	if err != nil || plainErr != nil {
		t.Fatal(err, plainErr)
	}
	if args[1] != plain[1] || !slices.ContainsFunc(args[2:], func(arg string) bool { return strings.HasSuffix(arg, "="+odd) }) {
		t.Errorf("got %q", args)
	}
}

func TestSeatbeltTakesOnlyALoopbackPort(t *testing.T) {
	for _, address := range []string{"192.0.2.1:80", "127.0.0.1:*", "127.0.0.1:0", "127.0.0.1"} {
		if _, err := seatbeltArguments(mac, Policy{Gateway: address}, resolveOnMac); err == nil {
			t.Errorf("%s was taken", address)
		}
	}
}
