//go:build linux

package main

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	_ "github.com/lib/pq" // the driver of the store
)

const databaseSetting = "DISPATCH_DATABASE_URL="

// postgres is a PostgreSQL server on loopback. Unlike that of the tests, it syncs every commit.
type postgres struct {
	*lab
	address, password string
	postmaster        process
}

func (l *lab) startPostgres() *postgres {
	const nobody = 65534 // PostgreSQL refuses to run as root.
	bin := output(exec.Command("pg_config", "--bindir"))
	// The folder is beside the fixtures, which only this user may enter.
	dir := must(os.MkdirTemp(filepath.Dir(l.shared), "dispatch-bench-postgres-"))
	l.onClose(func() { remove(dir) })
	attributes := &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 {
		check(os.Chown(dir, nobody, nobody))
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(bin, program), args...)
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
		cmd.SysProcAttr = attributes
		return cmd
	}

	p := &postgres{lab: l, address: freeAddress(), password: rand.Text()}
	check(os.WriteFile(filepath.Join(dir, "password"), []byte(p.password), 0o644))
	output(command("initdb", "-D", "data", "-U", "dispatch", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"))
	host, port, _ := strings.Cut(p.address, ":")
	postmaster := command("postgres", "-D", "data", "-h", host, "-p", port, "-k", "")
	check(postmaster.Start())
	l.onClose(func() {
		check(postmaster.Process.Signal(syscall.SIGINT))
		check(postmaster.Wait())
	})
	p.postmaster = process(strconv.Itoa(postmaster.Process.Pid))
	for p.execute("SELECT 1") != nil {
		if p.postmaster.megabytes() == 0 {
			check(fmt.Errorf("PostgreSQL did not start in %s", dir))
		}
		l.sleep(20 * time.Millisecond)
	}
	return p
}

// newDatabase makes an empty database, and returns the setting with which a server uses it.
func (p *postgres) newDatabase() string {
	name := "bench_" + strings.ToLower(rand.Text())
	check(p.execute("CREATE DATABASE " + name))
	return databaseSetting + p.url(name)
}

func (p *postgres) url(database string) string {
	return fmt.Sprintf("postgres://dispatch:%s@%s/%s?sslmode=disable", p.password, p.address, database)
}

func (p *postgres) execute(statement string) error {
	db := must(sql.Open("postgres", p.url("postgres")))
	defer db.Close()
	_, err := db.ExecContext(p.ctx, statement)
	return err
}

// freeAddress returns an address on loopback on which nothing listens.
func freeAddress() string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	return listener.Addr().String()
}
