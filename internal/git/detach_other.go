//go:build !linux

package git

import "os/exec"

func detach(*exec.Cmd) {}
