// Package bridge forwards an agent's loopback connections to the gateway's Unix socket. While the server is down it holds
// them open, so the agent sees only a slow response.
package bridge

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/dispatch/dispatch/internal/platform/unixsock"
)

const (
	redialEvery = 100 * time.Millisecond
	// maxHeld bounds what is buffered of a held request. It is twice the largest request that model providers accept.
	maxHeld = 64 << 20
)

// Join connects a client to the gateway's socket, and copies in both directions until either side ends the connection.
func Join(client net.Conn, socket string) {
	defer client.Close()
	var held bytes.Buffer
	server := awaitGateway(client, socket, &held)
	if server == nil {
		return
	}
	defer server.Close()
	// The errors of the copies are dropped: each side learns of a failure when its connection closes.
	go func() {
		_, _ = io.Copy(server, io.MultiReader(&held, client))
		if half, ok := server.(*net.UnixConn); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(client, server)
}

// awaitGateway dials the gateway until the server is back. It returns nil if the client hangs up meanwhile, so that an
// abandoned request is never sent and billed. A hang-up arrives only after the request's bytes, so it reads those into held.
func awaitGateway(client net.Conn, socket string, held *bytes.Buffer) net.Conn {
	for waited := false; ; waited = true {
		if server, err := unixsock.Dial(socket); err == nil {
			if hungUp(client, held, waited) || client.SetReadDeadline(time.Time{}) != nil {
				_ = server.Close()
				return nil
			}
			return server
		}
		if !readAhead(client, held, redialEvery) {
			return nil
		}
	}
}

// readAhead reads from the client into held for the given time, and reports whether the client is still connected.
func readAhead(client net.Conn, held *bytes.Buffer, wait time.Duration) bool {
	if client.SetReadDeadline(time.Now().Add(wait)) != nil {
		return false
	}
	_, err := held.ReadFrom(io.LimitReader(client, int64(maxHeld-held.Len())))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
