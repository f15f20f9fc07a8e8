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

// nobody is the user that PostgreSQL runs as when the tests run as root, which it refuses.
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

	// Another user cannot reach into t.TempDir.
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
	p.postmaster, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // the log says more than the exit status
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
	// A stopped postmaster neither forks nor reaps, so the pids stay those of its children.
	// Each pass also catches a child that was forked just as the signal arrived.
	err := p.postmaster.Signal(syscall.SIGSTOP)
	for children := liveChildren(p.postmaster.Pid); len(children) > 0; children = liveChildren(p.postmaster.Pid) {
		for _, pid := range children {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended by itself
		}
		time.Sleep(5 * time.Millisecond)
	}
	err = errors.Join(err, p.postmaster.Kill())
	<-p.exited
	// The pid on file is free for reuse now, and must not be signalled at clean-up.
	if err = errors.Join(err, os.Remove(filepath.Join(p.dir, "data", "postmaster.pid"))); err != nil {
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

// removeAtExit leaves a shell waiting on a pipe, which closes however this process ends.
func (p *PostgresServer) removeAtExit() {
	janitor := p.command("/bin/sh", "-c", `read -r _; "$1/pg_ctl" stop -D data -m immediate; rm -rf "$2"`, "sh", p.bin, p.dir)
	pipe, err := janitor.StdinPipe()
	check(p.t, err)
	check(p.t, janitor.Start())
	p.t.Cleanup(func() {
		check(p.t, errors.Join(pipe.Close(), janitor.Wait()))
		if p.running() {
			<-p.exited
		}
	})
}

func (p *PostgresServer) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = p.dir, []string{"PATH=" + os.Getenv("PATH")}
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

func liveChildren(parent int) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, file := range files {
		stat, err := os.ReadFile(file)
		if err != nil {
			continue // the process has ended
		}
		var pid, ppid int
		var state string
		_, err = fmt.Sscan(filepath.Base(filepath.Dir(file))+string(stat[bytes.LastIndexByte(stat, ')')+1:]), &pid, &state, &ppid)
		if err == nil && ppid == parent && state != "Z" {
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
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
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
