//go:build !linux

package park

// InUse reports true, since it cannot tell on this system whether a person works in a folder. So nothing is parked here.
func InUse(string) bool { return true }

func hasExtendedAttributes(string) bool { return true }
