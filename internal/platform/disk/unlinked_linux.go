package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// unlinkedFiles lists the files with no name that a process or its descendants hold open. Those that end meanwhile are skipped.
func unlinkedFiles(pid int) (files []Status) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		info, err := os.Stat(descriptor)
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if status := StatusOf(info); status.Links == 0 {
			files = append(files, status)
		}
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			if child, err := strconv.Atoi(field); err == nil {
				files = append(files, unlinkedFiles(child)...)
			}
		}
	}
	return files
}
