package gitgate

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

const (
	flushPacket = "0000"
	// maxPayload is the most that one packet carries besides its length and a band.
	maxPayload = 65515
)

var errMalformed = errors.New("the request is not in git's protocol")

func packet(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }

// readPackets returns the lines before the next flush, and reads nothing beyond it.
func readPackets(r io.Reader) ([]string, error) {
	var lines []string
	for {
		var head [4]byte
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return nil, errMalformed
		}
		switch size, err := strconv.ParseUint(string(head[:]), 16, 16); {
		case err != nil:
			return nil, errMalformed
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
