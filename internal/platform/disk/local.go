package disk

import (
	"io/fs"
	"os"
	"path/filepath"
)

// Local is this machine's filesystem. It is for the packages of core, which do no I/O themselves and take an interface.
type Local struct{}

// Abs is filepath.Abs.
func (Local) Abs(path string) (string, error) { return filepath.Abs(path) }

// UserHomeDir is os.UserHomeDir.
func (Local) UserHomeDir() (string, error) { return os.UserHomeDir() }

// Stat is os.Stat.
func (Local) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// ReadDir is os.ReadDir.
func (Local) ReadDir(path string) ([]fs.DirEntry, error) { return os.ReadDir(path) }

// Open is os.Open.
func (Local) Open(path string) (fs.File, error) { return os.Open(path) }
