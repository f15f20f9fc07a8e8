//go:build !linux

package bridge

import (
	"bytes"
	"net"
	"time"
)

// hungUp has to read ahead for a moment, so it spares a client that has not waited.
func hungUp(client net.Conn, held *bytes.Buffer, waited bool) bool {
	return waited && !readAhead(client, held, 10*time.Millisecond)
}
