//go:build !amd64 && !arm64

package shim

// nativeArch matches no call, so runs go unobserved.
const nativeArch = 0

var nativeCalls map[uint32]call
