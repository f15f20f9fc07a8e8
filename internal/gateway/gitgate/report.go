package gitgate

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	keepAliveEvery = 2 * time.Second
	maxReasonRunes = 2000

	dataBand    = "\x01"
	messageBand = "\x02"
)

// reporter answers a push. It drops write errors: a client that leaves ends the request's context.
type reporter struct {
	w io.Writer
	request
}

// keepAlive sends empty packets, which git does not show, for as long as work takes.
func (r reporter) keepAlive(work func()) {
	var sender sync.WaitGroup
	defer sender.Wait()
	done := make(chan struct{})
	defer close(done)
	sender.Go(func() {
		for r.sideband {
			_, _ = io.WriteString(r.w, packet(dataBand))
			select {
			case <-done:
				return
			case <-time.After(keepAliveEvery):
			}
		}
	})
	work()
}

// report gives each ref its result. The first line of err is the reason for those that have none.
func (r reporter) report(result outcome, err error) {
	reason, details := "the upstream gave no answer", ""
	if err != nil {
		reason, details, _ = strings.Cut(err.Error(), "\n")
	}
	var status strings.Builder
	status.WriteString(packet("unpack ok\n"))
	for _, u := range r.updates {
		line := "ok " + u.Ref
		if !result.done[u.Ref] {
			line = "ng " + u.Ref + " " + plain(cmp.Or(result.refused[u.Ref], strings.TrimSuffix(reason, ":"), "refused"), maxReasonRunes)
		}
		status.WriteString(packet(line[:min(len(line), maxPayload)] + "\n"))
	}
	status.WriteString(flushPacket)
	if !r.sideband {
		_, _ = io.WriteString(r.w, status.String())
		return
	}
	for line := range strings.Lines(details) {
		r.send(messageBand, plain(strings.TrimPrefix(line, "remote:"), maxReasonRunes)+"\n")
	}
	r.send(dataBand, status.String())
	_, _ = io.WriteString(r.w, flushPacket)
}

func (r reporter) send(band, text string) {
	for chunk := range slices.Chunk([]byte(text), maxPayload) {
		_, _ = io.WriteString(r.w, packet(band+string(chunk)))
	}
}
