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

	// In git's side-band format, the first byte of a packet says whether it is protocol data or text for the user.
	dataBand    = "\x01"
	messageBand = "\x02"
)

// reporter writes the response to a push. It ignores write errors, because a client that disconnects cancels the request's context.
type reporter struct {
	w io.Writer
	request
}

// keepAlive runs work, and meanwhile sends empty side-band packets so that the connection does not time out.
func (r reporter) keepAlive(work func()) {
	if !r.sideband { // Without side bands, the protocol has no packet that git would ignore.
		work()
		return
	}
	var sender sync.WaitGroup
	defer sender.Wait()
	done := make(chan struct{})
	defer close(done)
	sender.Go(func() {
		for {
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

// report sends the status of each ref. The first line of err is the reason for every ref that the
// upstream did not answer for. Its other lines are shown to the agent as messages from the remote.
func (r reporter) report(result pushResult, err error) {
	reason, details := "the upstream gave no answer", ""
	if err != nil {
		reason, details, _ = strings.Cut(err.Error(), "\n")
		reason = strings.TrimSuffix(reason, ":")
	}
	var status strings.Builder
	status.WriteString(packet("unpack ok\n"))
	for _, update := range r.updates {
		line := "ok " + update.Ref
		if !result.done[update.Ref] {
			why := cmp.Or(result.refused[update.Ref], reason, "refused")
			line = "ng " + update.Ref + " " + sanitize(why, maxReasonRunes)
		}
		status.WriteString(packet(line[:min(len(line), maxPayload)] + "\n"))
	}
	status.WriteString(flushPacket)
	if !r.sideband {
		_, _ = io.WriteString(r.w, status.String())
		return
	}
	for line := range strings.Lines(details) {
		r.send(messageBand, sanitize(strings.TrimPrefix(line, "remote:"), maxReasonRunes)+"\n")
	}
	r.send(dataBand, status.String())
	_, _ = io.WriteString(r.w, flushPacket)
}

// send writes text to one side band, in as many packets as it needs.
func (r reporter) send(band, text string) {
	for chunk := range slices.Chunk([]byte(text), maxPayload) {
		_, _ = io.WriteString(r.w, packet(band+string(chunk)))
	}
}
