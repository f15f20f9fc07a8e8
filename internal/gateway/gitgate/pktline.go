package gitgate

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	// flushPacket ends a section of git's protocol.
	flushPacket = "0000"
	// maxPayload is the most data that one packet can carry, besides its length and its side-band number.
	maxPayload = 65515
)

var errMalformed = errors.New("the request is not in git's protocol")

// packet encodes text in git's pkt-line format: four hex digits of total length, then the text.
func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

// readPackets returns the lines up to the next flush packet, and reads nothing beyond it.
// It skips the other packets that have no content, such as the delimiters of protocol version 2.
func readPackets(r io.Reader) ([]string, error) {
	var lines []string
	for {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, errMalformed
		}
		size, err := strconv.ParseUint(string(head[:]), 16, 16)
		if err != nil {
			return nil, errMalformed
		}
		switch {
		case size == 0:
			return lines, nil
		case size > 4:
			line := make([]byte, size-4)
			if _, err := io.ReadFull(r, line); err != nil {
				return nil, errMalformed
			}
			lines = append(lines, strings.TrimSuffix(string(line), "\n"))
		}
	}
}
