package doctor

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestAppArmorIsBlamedOnlyWhereItRestrictsThisProcess(t *testing.T) {
	system := func(restriction, profile string) fstest.MapFS {
		return fstest.MapFS{restrictionFile: {Data: []byte(restriction + "\n")}, ownProfileFile: {Data: []byte(profile + "\n")}}
	}
	for name, test := range map[string]struct {
		root fstest.MapFS
		want bool
	}{
		"stock Ubuntu 24.04":  {system("1", "unconfined"), true},
		"with our profile":    {system("1", "dispatchd (unconfined)"), false},
		"the restriction off": {system("0", "unconfined"), false},
		"no AppArmor":         {fstest.MapFS{}, false},
	} {
		if got := appArmorRestricts(test.root); got != test.want {
			t.Errorf("%s: got %t, want %t", name, got, test.want)
		}
	}
}

func TestTheAppArmorRemedyNamesTheProgram(t *testing.T) {
	const file = "/etc/apparmor.d/home.ada.my_tools.dispatchd"
	const want = `echo 'abi <abi/4.0>, profile home.ada.my_tools.dispatchd "/home/ada/my tools/dispatchd" flags=(unconfined) { userns, }'` +
		" | sudo tee " + file + " && sudo apparmor_parser -r " + file
	if got := appArmorRemedy("/home/ada/my tools/dispatchd"); !strings.Contains(got, want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestTheAppArmorRemedyHasNoCommandForAnOddPath(t *testing.T) {
	for _, program := range []string{"", "/home/o'brien/dispatchd", "/opt/*/dispatchd", "/opt/a\nb/dispatchd"} {
		if got := appArmorRemedy(program); strings.Contains(got, "sudo") || !strings.Contains(got, ".deb") {
			t.Errorf("for %q: %s", program, got)
		}
	}
}
