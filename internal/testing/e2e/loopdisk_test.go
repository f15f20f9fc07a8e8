package e2e

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// loopDisk is an ext4 image that is mounted on a world's data folder.
type loopDisk struct {
	*world
	image string
}

// newLoopDisk returns a started world whose data folder is a disk of its own.
func newLoopDisk(t *testing.T, size string, s setup) *loopDisk {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can mount a small disk")
	}
	mkfs := testenv.Tool(t, "mkfs.ext4")
	s.unstarted = true
	d := &loopDisk{world: newWorld(t, s)}
	d.image = filepath.Join(d.dir, "disk.img")
	d.check(d.home.Create())
	// No blocks are kept for root, whom the server runs as here. The kernel is left nothing to initialise in the background.
	d.must(d.command(mkfs, "-q", "-m", "0", "-b", "4096", "-i", "8192", "-E", "lazy_itable_init=0,lazy_journal_init=0", d.image, size))
	d.mount()
	t.Cleanup(func() {
		d.end()
		d.killAll(d.freeze())
		d.unmount()
	})
	d.start()
	return d
}

func (d *loopDisk) mount()   { d.must(d.command("mount", "-o", "loop", d.image, string(d.home))) }
func (d *loopDisk) unmount() { d.must(d.command("umount", "--lazy", string(d.home))) }

// cutPower ends every process of the world at once, loses all that had not reached the disk, and starts the server again.
func (d *loopDisk) cutPower() {
	d.t.Helper()
	frozen := d.freeze()
	// The image has only what the kernel has written to the device. If it writes more during the copy, that copy is no real state.
	for written := ""; written != d.imageStamp(); {
		written = d.imageStamp()
		d.must(d.command("cp", "--sparse=always", d.image, d.image+".cut"))
	}
	d.killAll(frozen)
	<-d.exited
	d.unmount()
	d.check(os.Rename(d.image+".cut", d.image))
	d.mount()
	d.start()
}

func (d *loopDisk) imageStamp() string {
	info, err := os.Stat(d.image)
	d.check(err)
	return info.ModTime().String()
}

// freeze stops the world's server, its shims and all their descendants, and returns once they stand still.
func (d *loopDisk) freeze() map[int]*os.Process {
	frozen := map[int]*os.Process{}
	ours := func(pid int) bool {
		isServer := d.server != nil && pid == d.server.Process.Pid && parentOf(pid) == os.Getpid()
		return isServer || frozen[parentOf(pid)] != nil || strings.Contains(commandLine(pid), "supervise "+string(d.home)+"/")
	}
	d.eventually("all processes to stand still", func() bool {
		// Only a search that begins after all are still can be sure to find no new child.
		settled := true
		for pid := range frozen {
			settled = settled && standsStill(pid)
		}
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			pid, err := strconv.Atoi(entry.Name())
			if err != nil || frozen[pid] != nil || !ours(pid) {
				continue
			}
			// The handle is taken before the second check, so a pid that was reused is never hit.
			if process, err := os.FindProcess(pid); err == nil && ours(pid) && process.Signal(syscall.SIGSTOP) == nil {
				frozen[pid], settled = process, false
			}
		}
		return settled
	})
	return frozen
}

// standsStill reports whether no thread of a process that was sent SIGSTOP can still write.
func standsStill(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid))
	for _, thread := range threads {
		stat, _ := os.ReadFile(filepath.Join(thread, "stat"))
		fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
		if len(fields) == 0 || bytes.ContainsAny(fields[0], "TtZX") {
			continue
		}
		// A thread in vfork waits for its child, which is stopped too.
		waitsIn, _ := os.ReadFile(filepath.Join(thread, "wchan"))
		if !bytes.Contains(waitsIn, []byte("clone")) && !bytes.Contains(waitsIn, []byte("fork")) {
			return false
		}
	}
	return true
}

func (d *loopDisk) killAll(processes map[int]*os.Process) {
	for _, process := range processes {
		_ = process.Kill() // it may have ended with its parent
	}
	for pid, process := range processes {
		d.eventually("a killed process to end", func() bool { return commandLine(pid) == "" || process.Signal(syscall.Signal(0)) != nil })
		_ = process.Release()
	}
}

// fill takes every block that is free for a file in the data folder, and returns its path. It can be repeated.
func (d *loopDisk) fill() string {
	d.t.Helper()
	file, err := os.OpenFile(d.home.Path("filler"), os.O_WRONLY|os.O_CREATE, 0o600)
	d.check(err)
	defer file.Close()
	for step := int64(64 << 20); step >= 4096; {
		end, err := file.Seek(0, io.SeekEnd)
		d.check(err)
		if syscall.Fallocate(int(file.Fd()), 0, end, step) != nil {
			step /= 4
		}
	}
	return file.Name()
}
