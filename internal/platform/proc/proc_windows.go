package proc

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

const (
	// Suffix ends the file name of a program.
	Suffix = ".exe"
	// Shell is the POSIX shell that Git for Windows brings.
	Shell = "bash"
	// HasPTY says whether a child can be given a terminal of its own.
	HasPTY = false
)

// Detach lets the command outlive this process's console. It gets a hidden one, so that its children open no windows.
func Detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_NO_WINDOW}
}

// OwnGroup keeps a Ctrl-C at this process's console from reaching the command.
func OwnGroup(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

func signalGroup(leader *os.Process, _ syscall.Signal) error {
	system, err := windows.GetSystemDirectory()
	if err == nil {
		// While the handle is held, the pid cannot become a stranger's.
		held := leader.WithHandle(func(uintptr) {
			taskkill := exec.Command(filepath.Join(system, "taskkill.exe"), "/F", "/T", "/PID", strconv.Itoa(leader.Pid))
			Detach(taskkill)
			err = taskkill.Run()
		})
		if held != nil {
			return os.ErrProcessDone
		}
	}
	if err != nil {
		return leader.Kill()
	}
	return nil
}

// Pipe returns a pipe for a child's output, whose reader takes deadlines. Only a named pipe can do that.
func Pipe() (reader, writer *os.File, err error) {
	name := `\\.\pipe\dispatch-` + rand.Text()
	wide := windows.StringToUTF16Ptr(name)
	const mode = windows.PIPE_ACCESS_INBOUND | windows.FILE_FLAG_OVERLAPPED | windows.FILE_FLAG_FIRST_PIPE_INSTANCE
	read, err := windows.CreateNamedPipe(wide, mode, windows.PIPE_REJECT_REMOTE_CLIENTS, 1, 0, 64<<10, 0, nil)
	if err != nil {
		return nil, nil, fmt.Errorf("create a pipe: %w", err)
	}
	write, err := windows.CreateFile(wide, windows.GENERIC_WRITE|windows.FILE_READ_ATTRIBUTES, 0, nil, windows.OPEN_EXISTING, 0, 0)
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("open a pipe: %w", err), windows.CloseHandle(read))
	}
	return os.NewFile(uintptr(read), name), os.NewFile(uintptr(write), name), nil
}

// ReadNow reads what is in a Pipe whose deadline has passed, and waits only a moment for more. It returns 0 if that is nothing.
func ReadNow(reader *os.File, into []byte) (int, error) {
	if err := reader.SetReadDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
		return 0, err
	}
	n, _ := reader.Read(into) // an empty pipe times out or ends
	return n, nil
}
