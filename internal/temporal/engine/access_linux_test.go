package engine

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// listening returns the TCP addresses that a process listens on, and fails on any beyond 127.0.0.1.
func listening(t *testing.T, pid int) (addresses []string) {
	fds, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	check(t, err)
	held := map[string]bool{}
	for _, fd := range fds {
		if target, err := os.Readlink(fd); err == nil {
			held[target] = true
		}
	}
	tables, err := filepath.Glob(fmt.Sprintf("/proc/%d/net/tcp*", pid))
	check(t, err)
	for _, table := range tables {
		text, err := os.ReadFile(table)
		check(t, err)
		for line := range strings.Lines(string(text)) {
			const listenState = "0A"
			if f := strings.Fields(line); f[3] == listenState && held["socket:["+f[9]+"]"] {
				port, err := strconv.ParseUint(strings.TrimPrefix(f[1], "0100007F:"), 16, 16)
				if err != nil {
					t.Fatalf("%s is not on loopback", f[1])
				}
				addresses = append(addresses, fmt.Sprint("127.0.0.1:", port))
			}
		}
	}
	return addresses
}

func TestEveryPortIsOnLoopbackAndClosedWithoutTheKey(t *testing.T) {
	t.Parallel()
	e := open(t, bundled(t))
	p := e.bundled.latest()
	addresses := listening(t, e.PID())
	if len(addresses) < 5 {
		t.Fatalf("found only %v", addresses)
	}
	for _, address := range addresses {
		switch address {
		case p.Address:
			wantFrontendClosed(t, address)
		case p.UI:
			wantUIClosed(t, address, p.UIPath)
		default:
			wantCertificateDemanded(t, address)
		}
	}

	for _, file := range []string{"cmdline", "environ"} {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", e.PID(), file))
		if err != nil || strings.Contains(string(text), p.Key) {
			t.Errorf("%s: %q, %v", file, text, err)
		}
	}
	for _, file := range []string{"key", "temporal.db"} {
		if info, err := os.Stat(filepath.Join(e.cfg.Dir, file)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s: %v, %v", file, info, err)
		}
	}
}

func wantFrontendClosed(t *testing.T, address string) {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	defer conn.Close()
	for _, header := range [][]string{nil, {"authorization", "Bearer wrong"}} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), header...)
		workflows := workflowservice.NewWorkflowServiceClient(conn)
		_, info := workflows.GetSystemInfo(ctx, &workflowservice.GetSystemInfoRequest{})
		_, list := workflows.ListWorkflowExecutions(ctx, &workflowservice.ListWorkflowExecutionsRequest{Namespace: "default"})
		_, operator := operatorservice.NewOperatorServiceClient(conn).ListClusters(ctx, &operatorservice.ListClustersRequest{})
		for _, err := range []error{info, list, operator} {
			if status.Code(err) != codes.PermissionDenied {
				t.Errorf("the frontend answered %v with %v", header, err)
			}
		}
	}
}

func wantUIClosed(t *testing.T, address, base string) {
	for _, path := range []string{"/", base + "/", base + "/api/v1/settings", base + "/api/v1/namespaces"} {
		if code, _ := fetch(t, http.MethodGet, "http://"+address+path, "Authorization", "Bearer wrong"); code != http.StatusUnauthorized {
			t.Errorf("the UI answered %s with %d", path, code)
		}
	}
}

func wantCertificateDemanded(t *testing.T, address string) {
	conn, err := tls.Dial("tcp", address, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}})
	check(t, err)
	defer conn.Close()
	_, err = io.ReadFull(conn, make([]byte, 1))
	wantError(t, err, "certificate required")
}
