package supervisor

import "os"

// Main is the program dispatch-shim.
func Main(args []string) error {
	if len(args) != 2 || args[0] != "supervise" {
		return errUsage
	}
	return supervise(args[1], os.Stdout)
}
