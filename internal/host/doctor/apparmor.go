package doctor

import (
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
)

const (
	// restrictionFile holds 1 where AppArmor keeps user namespaces from programs that have no profile, as on Ubuntu 24.04.
	restrictionFile = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	// ownProfileFile names the profile that this process runs under.
	ownProfileFile = "proc/self/attr/apparmor/current"
)

// plainPath matches a path in which neither a shell's quotes nor AppArmor's patterns see anything special.
var plainPath = regexp.MustCompile(`^[\w ./+-]+$`)

// checkAppArmor returns a failed check if the sandbox does not work and AppArmor is a cause, and otherwise none.
func (d *Doctor) checkAppArmor() []Check {
	isRoot := os.Geteuid() == 0 // The restriction does not apply to root.
	if d.Host.SandboxErr == nil || isRoot || !appArmorRestricts(os.DirFS("/")) {
		return nil
	}
	program, _ := os.Executable() // The remedy for an unknown path is the same as for an odd one.
	return []Check{{Name: "AppArmor", Detail: "it keeps the sandbox from using user namespaces; " + appArmorRemedy(program)}}
}

// appArmorRestricts reports whether the restriction is on, and this process has no profile that could lift it.
func appArmorRestricts(root fs.FS) bool {
	holds := func(name, want string) bool {
		text, err := fs.ReadFile(root, name)
		return err == nil && strings.TrimSpace(string(text)) == want
	}
	return holds(restrictionFile, "1") && holds(ownProfileFile, "unconfined")
}

// appArmorRemedy says how to give the server's program, at that path, a profile like the one in the packages.
func appArmorRemedy(program string) string {
	const advice = "install Dispatch's .deb, which has a profile that allows them"
	if !plainPath.MatchString(program) {
		return advice + ", and restart the server from there"
	}
	name := strings.NewReplacer("/", ".", " ", "_").Replace(strings.TrimLeft(program, "/."))
	profile := fmt.Sprintf(`abi <abi/4.0>, profile %s "%s" flags=(unconfined) { userns, }`, name, program)
	file := "/etc/apparmor.d/" + name
	return fmt.Sprintf("%s, or run `echo '%s' | sudo tee %s && sudo apparmor_parser -r %s`. Then restart the server", advice, profile, file, file)
}
