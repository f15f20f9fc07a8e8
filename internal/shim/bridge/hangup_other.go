//go:build !linux

package bridge

import (
	"bytes"
	"net"
	"time"
)

func hungUp(client net.Conn, held *bytes.Buffer) bool {
	return !readAhead(client, held, 10*time.Millisecond)
}
