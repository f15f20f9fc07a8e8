package gitgate

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// maxNamedRefs limits how many pull request refs one fetch may ask for.
const maxNamedRefs = 1000

// reviewRef matches a request for the refs under which forges publish pull requests.
// A repo can have very many of them, so they are mirrored only on demand.
var reviewRef = regexp.MustCompile(`^ref-prefix (refs/(?:pull|pull-requests|merge-requests|changes)/[\w/-]{0,200})$`)

// speaksV2 reports whether the client asks for version 2 of git's protocol.
func speaksV2(r *http.Request) bool {
	return slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2")
}

// advertise lists the refs. Every fetch and push starts with this request, so the mirror is brought up to date here.
func (m *mirror) advertise(w http.ResponseWriter, r *http.Request, service string) error {
	if err := m.refresh(r.Context(), mirroredRefs); err != nil {
		return err
	}
	var out bytes.Buffer
	if service == receivePack || !speaksV2(r) {
		out.WriteString(packet("# service="+service+"\n") + flushPacket)
	}
	if err := m.runService(r, nil, &out, service, "--advertise-refs"); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
	_, _ = out.WriteTo(w) // A client that has left needs no answer.
	return nil
}

// runService runs git's own upload-pack or receive-pack on the mirror, in the client's version of the protocol.
func (m *mirror) runService(r *http.Request, in io.Reader, out io.Writer, service string, flags ...string) error {
	repo := m.git()
	if speaksV2(r) {
		repo = repo.With("GIT_PROTOCOL=version=2")
	}
	args := []string{"-c", "uploadpack.allowFilter=true", "-c", "uploadpack.allowAnySHA1InWant=true", strings.TrimPrefix(service, "git-"), "--stateless-rpc"}
	return repo.Stream(r.Context(), in, out, slices.Concat(args, flags, []string{"."})...)
}

// serveFetch answers an upload-pack request from the mirror.
func (m *mirror) serveFetch(w http.ResponseWriter, r *http.Request) error {
	body, err := requestBody(w, r, maxFetchBytes)
	if err != nil {
		return err
	}
	request, err := io.ReadAll(body)
	if err != nil {
		return fmt.Errorf("cannot read the fetch request, which may have %d MiB: %w", maxFetchBytes>>20, err)
	}
	lines, err := readPackets(bytes.NewReader(request))
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-"+uploadPack+"-result")
	if err := m.refreshNamed(r, lines); err != nil {
		_, _ = io.WriteString(w, packet("ERR "+sanitize(err.Error(), maxReasonRunes))) // A client that has left needs no answer.
		return nil
	}
	// The error is dropped because upload-pack has already reported it to the client, inside the response.
	_ = m.runService(r, bytes.NewReader(request), flushWriter{w}, uploadPack)
	return nil
}

// refreshNamed mirrors the pull request refs that the lines of a fetch request ask for.
func (m *mirror) refreshNamed(r *http.Request, lines []string) error {
	var prefixes []string
	for _, line := range lines {
		if parts := reviewRef.FindStringSubmatch(line); parts != nil {
			prefixes = append(prefixes, parts[1])
		}
	}
	switch {
	case len(prefixes) == 0:
		return nil
	case len(prefixes) > maxNamedRefs:
		return fmt.Errorf("a fetch may name %d pull request refs: fetch fewer at a time", maxNamedRefs)
	}
	return m.refresh(r.Context(), prefixes)
}
