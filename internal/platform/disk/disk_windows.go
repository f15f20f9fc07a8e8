package disk

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

// StatusOf reads what os.Lstat returned.
func StatusOf(info fs.FileInfo) Status { return Status{Bytes: info.Size(), Changed: info.ModTime()} }

// Room returns how many bytes of dir's filesystem this user can still fill, and its size.
func Room(dir string) (free, total uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err == nil {
		err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	}
	return free, total, err
}
