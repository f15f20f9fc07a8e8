package disk

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// unlinkedFiles lists the deleted files that a process or its descendants still hold open, and that therefore still
// take disk space. A process that ends during the scan is skipped.
func unlinkedFiles(pid int) (files []Status) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		info, err := os.Stat(descriptor)
		if err != nil {
			continue
		}
		status := StatusOf(info)
		if info.Mode().IsRegular() && status.Links == 0 {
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
