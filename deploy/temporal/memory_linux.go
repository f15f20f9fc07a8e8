package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
)

// unmapProgram drops this process's hold on the pages of its code and constants. They stay in the kernel's page cache
// for as long as nothing else needs the room, and are mapped again as they are used.
//
// A mapping with anonymous pages is left alone. Those have been written to, as by a loader or a debugger, and would be lost.
// dispatchd has the same function, in internal/platform/idle, which this module cannot import.
func unmapProgram() error {
	smaps, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		return fmt.Errorf("list the process's mappings: %w", err)
	}
	var start, end uintptr
	isReadOnlyFile := false
	for line := range strings.Lines(string(smaps)) {
		fields := strings.Fields(line)
		switch {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"): // START-END PERMISSIONS OFFSET DEVICE INODE [PATH]
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			isReadOnlyFile = err == nil && (fields[1] == "r-xp" || fields[1] == "r--p") && fields[4] != "0"
		case isReadOnlyFile && slices.Equal(fields, []string{"Anonymous:", "0", "kB"}):
			if _, _, errno := syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_DONTNEED); errno != 0 {
				return fmt.Errorf("unmap the program's pages: %w", errno)
			}
		}
	}
	return nil
}
