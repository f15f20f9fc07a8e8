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

// maxNamedRefs bounds the review refs that one fetch may name.
const maxNamedRefs = 1000

// reviewRef matches a request for the refs in which forges keep pull requests. There are too many to copy unasked.
var reviewRef = regexp.MustCompile(`^ref-prefix (refs/(?:pull|pull-requests|merge-requests|changes)/[\w/-]{0,200})$`)

func speaksV2(r *http.Request) bool {
	return slices.Contains(strings.Split(r.Header.Get("Git-Protocol"), ":"), "version=2")
}

// advertise opens every fetch and push, so it is where the stage catches up.
func (s *stage) advertise(w http.ResponseWriter, r *http.Request, service string) error {
	if err := s.refresh(r.Context(), copied); err != nil {
		return err
	}
	var out bytes.Buffer
	if service == receivePack || !speaksV2(r) {
		out.WriteString(packet("# service="+service+"\n") + flushPacket)
	}
	if err := s.runService(r, nil, &out, service, "--advertise-refs"); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-"+service+"-advertisement")
	_, _ = out.WriteTo(w) // A client that has left needs no answer.
	return nil
}

func (s *stage) runService(r *http.Request, in io.Reader, out io.Writer, service string, flags ...string) error {
	repo := s.git()
	if speaksV2(r) {
		repo = repo.With("GIT_PROTOCOL=version=2")
	}
	args := []string{"-c", "uploadpack.allowFilter=true", "-c", "uploadpack.allowAnySHA1InWant=true", strings.TrimPrefix(service, "git-"), "--stateless-rpc"}
	return repo.Stream(r.Context(), in, out, slices.Concat(args, flags, []string{"."})...)
}

func (s *stage) serveFetch(w http.ResponseWriter, r *http.Request) error {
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
	if err := s.refreshNamed(r, lines); err != nil {
		_, _ = io.WriteString(w, packet("ERR "+plain(err.Error(), maxReasonRunes))) // A client that has left needs no answer.
		return nil
	}
	// upload-pack tells the client of its own failures, in the stream.
	_ = s.runService(r, bytes.NewReader(request), flushing{w}, uploadPack)
	return nil
}

func (s *stage) refreshNamed(r *http.Request, lines []string) error {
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
	return s.refresh(r.Context(), prefixes)
}
