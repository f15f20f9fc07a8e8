//go:build !linux

package priority

func lowerThread() bool { return true }
