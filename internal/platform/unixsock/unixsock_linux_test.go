package unixsock

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALinkReachesALongPathAndLeavesNothing(t *testing.T) {
	dir, temp := filepath.Join(t.TempDir(), strings.Repeat("long", 40)), t.TempDir()
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	t.Chdir(temp)
	t.Setenv("TMPDIR", ".")
	path := filepath.Join(dir, "socket")
	listener, err := linked(path, func(address string) (net.Listener, error) { return net.Listen("unix", address) })
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := Dial(path)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}
