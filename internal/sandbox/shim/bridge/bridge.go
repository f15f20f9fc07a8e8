// Package bridge carries an agent's loopback connections to its gateway's socket, and holds them while the server is away.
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
	// maxHeld is twice the largest request that model providers take.
	maxHeld = 64 << 20
)

// Join returns when either side has ended the connection.
func Join(client net.Conn, socket string) {
	defer client.Close()
	var held bytes.Buffer
	server := awaitGateway(client, socket, &held)
	if server == nil {
		return
	}
	defer server.Close()
	// Either side learns of an error in the copies from its connection closing.
	go func() {
		_, _ = io.Copy(server, io.MultiReader(&held, client))
		if half, ok := server.(*net.UnixConn); ok {
			_ = half.CloseWrite()
		}
	}()
	_, _ = io.Copy(client, server)
}

// awaitGateway holds the client while the server is away. It returns nil if the client hangs up meanwhile, so that
// an abandoned request is never sent and billed. It reads ahead, because a hang-up arrives behind the request.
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

// readAhead reports whether the client is still there after a time.
func readAhead(client net.Conn, held *bytes.Buffer, wait time.Duration) bool {
	if client.SetReadDeadline(time.Now().Add(wait)) != nil {
		return false
	}
	_, err := held.ReadFrom(io.LimitReader(client, int64(maxHeld-held.Len())))
	return errors.Is(err, os.ErrDeadlineExceeded)
}
