//go:build !linux

package main

// unmapProgram leaves the program's pages to the system.
func unmapProgram() error { return nil }
