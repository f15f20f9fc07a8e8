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
	// Suffix is the extension of a program's file name.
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

// signalGroup kills leader and its descendants with taskkill. If that fails, it kills leader alone.
func signalGroup(leader *os.Process, _ syscall.Signal) error {
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return leader.Kill()
	}
	var killErr error
	// Windows does not reuse a pid while a handle to its process is open, so taskkill cannot hit another program.
	err = leader.WithHandle(func(uintptr) {
		taskkill := exec.Command(filepath.Join(system, "taskkill.exe"), "/F", "/T", "/PID", strconv.Itoa(leader.Pid))
		Detach(taskkill)
		killErr = taskkill.Run()
	})
	if err != nil {
		return os.ErrProcessDone
	}
	if killErr != nil {
		return leader.Kill()
	}
	return nil
}

// Pipe returns a pipe for a child's output. Its reading end supports deadlines, which on Windows takes a named pipe.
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

// ReadNow reads what is left in a Pipe whose read deadline has passed, waiting only a moment. It returns 0 if the pipe is empty.
func ReadNow(reader *os.File, into []byte) (int, error) {
	if err := reader.SetReadDeadline(time.Now().Add(100 * time.Millisecond)); err != nil {
		return 0, err
	}
	n, _ := reader.Read(into) // An empty pipe gives a timeout or EOF.
	return n, nil
}
