// Package version tells which version of Dispatch a program was built from.
package version

// stamp is set by the linker, for `make install` and `make dist`.
var stamp = "dev"

// String returns the release, or the commit of a build between releases. It is "dev" for the programs of `make build`.
func String() string { return stamp }
