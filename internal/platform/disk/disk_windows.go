package disk

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

// StatusOf extracts the Status from a result of os.Lstat or os.Stat. Windows gives only a size and a modification time.
func StatusOf(info fs.FileInfo) Status { return Status{Bytes: info.Size(), Changed: info.ModTime()} }

// Room returns how many bytes of dir's filesystem this user can still fill, and the filesystem's size.
func Room(dir string) (free, total uint64, err error) {
	name, err := windows.UTF16PtrFromString(dir)
	if err != nil {
		return 0, 0, err
	}
	err = windows.GetDiskFreeSpaceEx(name, &free, &total, nil)
	return free, total, err
}
