//go:build linux

package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// withServices measures a warm start in a repo that has PostgreSQL and a web server as services.
// The baseline starts the same two by hand, one after the other, and waits for their ports.
func withServices(l *lab) []result {
	const servicePort, databasePort = "18431", "18432"
	bin := output(exec.Command("pg_config", "--bindir"))
	database := fmt.Sprintf(`%[1]s/initdb --no-sync -A trust -D "$DISPATCH_SERVICE_DIR/db" >/dev/null && `+
		`exec %[1]s/postgres -D "$DISPATCH_SERVICE_DIR/db" -k "" -p %[2]s`, bin, databasePort)
	const web = "exec python3 -m http.server --bind 127.0.0.1 " + servicePort

	repo := filepath.Join(l.dir, "app")
	l.git(l.dir, "clone", "--quiet", l.generatedRepo(1000), repo)
	file := fmt.Sprintf("services:\n  db: {run: %q, port: %s}\n  web: {run: %q, port: %s}\n", database, databasePort, web, servicePort)
	check(os.WriteFile(filepath.Join(repo, ".dispatch.yaml"), []byte(file), 0o600))
	l.git(repo, "add", ".")
	l.git(repo, "commit", "--quiet", "--message", "Add services")

	byHand := func() time.Duration {
		stopDatabase, tookDatabase := l.startByHand(database, databasePort)
		defer stopDatabase()
		stopWeb, tookWeb := l.startByHand(web, servicePort)
		defer stopWeb()
		return tookDatabase + tookWeb
	}
	samples := interleave(5, newStarter(l, l.dir, repo).measure, byHand)
	return []result{compare("run to first request, with PostgreSQL and a web server", samples[0], samples[1], 1.25)}
}

// startByHand starts a server, and times it until its port is open. Bubblewrap only gives it a user that is not root, and ends it with this program.
func (l *lab) startByHand(command, port string) (stop func(), took time.Duration) {
	cmd := l.command(l.dir, "bwrap", "--unshare-user", "--uid", "65534", "--unshare-pid", "--die-with-parent", "--dev-bind", "/", "/", "sh", "-c", command)
	cmd.Env = append(cmd.Env, "DISPATCH_SERVICE_DIR="+must(os.MkdirTemp(l.dir, "service")))
	took = timed(func() {
		check(cmd.Start())
		for {
			if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
				check(conn.Close())
				return
			}
			l.sleep(2 * time.Millisecond)
		}
	})
	return func() {
		check(cmd.Process.Kill())
		_ = cmd.Wait() // It was killed.
	}, took
}
