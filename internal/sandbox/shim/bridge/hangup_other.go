//go:build !linux

package bridge

import (
	"bytes"
	"net"
	"time"
)

// hungUp reports whether the client has closed its connection. Finding out takes a short read, so that is done only for a
// client that had to wait for the server.
func hungUp(client net.Conn, held *bytes.Buffer, waited bool) bool {
	return waited && !readAhead(client, held, 10*time.Millisecond)
}
