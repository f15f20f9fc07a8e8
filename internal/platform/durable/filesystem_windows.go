package durable

import (
	"errors"
	"strconv"

	"golang.org/x/sys/windows/registry"
)

// SyncFilesystem is not supported: Windows lets only an administrator flush a volume.
func SyncFilesystem(string) error { return errors.ErrUnsupported }

// Epoch returns a value that changes whenever unsynced writes may have been lost, which is when the machine restarts.
func Epoch(string) (string, error) {
	const path = `SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management\PrefetchParameters`
	key, err := registry.OpenKey(registry.LOCAL_MACHINE, path, registry.QUERY_VALUE)
	if err != nil {
		return "", err
	}
	defer key.Close()
	boots, _, err := key.GetIntegerValue("BootId")
	return strconv.FormatUint(boots, 10), err
}
