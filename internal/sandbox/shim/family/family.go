// Package family finds and ends all that descends from a process on Linux and macOS, daemons included.
package family
