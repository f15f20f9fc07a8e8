//go:build unix

package testenv

import (
	"bytes"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	_ "github.com/lib/pq" // the "postgres" driver
)

// nobody is the user that PostgreSQL runs as when the tests run as root, because PostgreSQL refuses to run as root.
const nobody = 65534

// PostgresServer is a real PostgreSQL that belongs to one test.
// NewDatabase may be called concurrently; Kill and Start may not.
type PostgresServer struct {
	t         testing.TB
	bin, dir  string
	password  string
	port      int
	databases atomic.Int64

	postmaster *os.Process
	exited     chan struct{}
}

// Postgres starts a private server on loopback. It ends with the test, or with the test's process.
func Postgres(t testing.TB) *PostgresServer {
	t.Helper()
	bin, err := exec.Command(Tool(t, "pg_config"), "--bindir").Output()
	check(t, err)
	p := &PostgresServer{t: t, bin: strings.TrimSpace(string(bin)), password: rand.Text(), port: quietPort(t)}
	Tool(t, filepath.Join(p.bin, "initdb"))

	// The folder is not t.TempDir, which the user nobody could not enter.
	p.dir, err = os.MkdirTemp("", "dispatch-postgres-")
	check(t, err)
	if os.Geteuid() == 0 {
		check(t, os.Chown(p.dir, nobody, nobody))
	}
	p.removeAtExit()

	check(t, os.WriteFile(filepath.Join(p.dir, "password"), []byte(p.password), 0o644))
	out, err := p.command(filepath.Join(p.bin, "initdb"), "-D", "data", "-U", "dispatch", "-A", "password",
		"--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	p.Start(t)
	return p
}

// NewDatabase creates an empty database and returns its URL.
func (p *PostgresServer) NewDatabase(t testing.TB) string {
	t.Helper()
	name := fmt.Sprint("test", p.databases.Add(1))
	check(t, p.exec("CREATE DATABASE "+name))
	return p.url(name)
}

// Start brings a killed server back on the same port and data, and returns once it answers.
func (p *PostgresServer) Start(t testing.TB) {
	t.Helper()
	if p.running() {
		return
	}
	var log bytes.Buffer
	cmd := p.command(filepath.Join(p.bin, "postgres"), "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(p.port),
		"-k", "", "-c", "fsync=off", "-c", "max_connections=300", "-c", "dynamic_shared_memory_type=mmap")
	cmd.Stderr = &log
	check(t, cmd.Start())
	exited := make(chan struct{})
	p.postmaster = cmd.Process
	p.exited = exited
	go func() {
		_ = cmd.Wait() // The log says more than the exit status.
		close(exited)
	}()
	for p.exec("SELECT 1") != nil {
		select {
		case <-exited:
			t.Fatalf("PostgreSQL did not start:\n%s", &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Kill sends SIGKILL to the postmaster and its children, and returns once they are gone.
func (p *PostgresServer) Kill() {
	if !p.running() {
		return
	}
	// The postmaster is stopped first. It then neither forks nor reaps, so the pids of its children cannot be reused
	// while they are being killed. The loop repeats to catch a child that was forked just as the signal arrived.
	err := p.postmaster.Signal(syscall.SIGSTOP)
	for {
		children := liveChildren(p.postmaster.Pid)
		if len(children) == 0 {
			break
		}
		for _, pid := range children {
			_ = syscall.Kill(pid, syscall.SIGKILL) // It may have just ended by itself.
		}
		time.Sleep(5 * time.Millisecond)
	}
	err = errors.Join(err, p.postmaster.Kill())
	<-p.exited
	// Another process may now get the pid in postmaster.pid, so the clean-up must not find it there and signal it.
	err = errors.Join(err, os.Remove(filepath.Join(p.dir, "data", "postmaster.pid")))
	if err != nil {
		p.t.Errorf("kill PostgreSQL: %v", err)
	}
}

func (p *PostgresServer) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.postmaster != nil
	}
}

// removeAtExit starts a shell that stops the server and deletes its folder when the shell's stdin closes.
// That happens at the end of the test, and also if the test's process is killed.
func (p *PostgresServer) removeAtExit() {
	cleaner := p.command("/bin/sh", "-c", `read -r _; "$1/pg_ctl" stop -D data -m immediate; rm -rf "$2"`, "sh", p.bin, p.dir)
	pipe, err := cleaner.StdinPipe()
	check(p.t, err)
	check(p.t, cleaner.Start())
	p.t.Cleanup(func() {
		check(p.t, errors.Join(pipe.Close(), cleaner.Wait()))
		if p.running() {
			<-p.exited
		}
	})
}

// command prepares a program to run in the server's folder, as the server's user.
func (p *PostgresServer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

func (p *PostgresServer) url(database string) string {
	return fmt.Sprintf("postgres://dispatch:%s@127.0.0.1:%d/%s?sslmode=disable", p.password, p.port, database)
}

func (p *PostgresServer) exec(statement string) error {
	db, err := sql.Open("postgres", p.url("postgres"))
	if err != nil {
		return err
	}
	_, err = db.Exec(statement)
	return errors.Join(err, db.Close())
}

// liveChildren lists the children of a process that are not zombies.
func liveChildren(parent int) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // Glob fails only for a bad pattern.
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // The process has ended.
		}
		var pid, ppid int
		var state string
		// The file starts with "PID (NAME) STATE PPID", and NAME may itself hold spaces and parentheses.
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		if _, err := fmt.Sscan(filepath.Base(filepath.Dir(file))+string(afterName), &pid, &state, &ppid); err != nil {
			continue
		}
		if ppid == parent && state != "Z" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// quietPort finds a free port below those that the kernel hands out, so that no
// outgoing connection takes it while the server is down.
func quietPort(t testing.TB) int {
	var err error
	for range 100 {
		port := 10000 + mathrand.N(10000)
		var listener net.Listener
		listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err == nil {
			check(t, listener.Close())
			return port
		}
	}
	t.Fatal(err)
	return 0
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
