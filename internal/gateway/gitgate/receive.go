package gitgate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/platform/git"
)

const (
	// maxCommits bounds the commits that are listed for one ref.
	maxCommits      = 20
	maxSubjectRunes = 200
)

// held is a push whose objects lie in a folder of their own, which goes when the request ends.
type held struct {
	*stage
	request
	objects string
}

func (s *stage) servePush(w http.ResponseWriter, r *http.Request) error {
	body, err := requestBody(w, r, maxPushBytes)
	if err != nil {
		return err
	}
	req, err := readRequest(body)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-"+receivePack+"-result")
	if len(req.updates) == 0 {
		return nil // Git probes like this before a large push.
	}
	objects, err := os.MkdirTemp(s.config.Dir, "push")
	if err != nil {
		return err
	}
	defer os.RemoveAll(objects)
	h := held{s, req, objects}
	err = h.take(r.Context(), body)
	// Git listens only once it has sent everything, and net/http only then notices it leave.
	_, unread := io.Copy(io.Discard, body)
	if _, over := errors.AsType[*http.MaxBytesError](unread); over {
		err = fmt.Errorf("a push may have %d GiB: push fewer commits at a time", maxPushBytes>>30)
	}
	out := reporter{flushing{w}, req}
	var result outcome
	if err == nil {
		out.keepAlive(func() { result, err = h.decide(r.Context()) })
	}
	out.report(result, err)
	return nil
}

// view lets a git see the stage with the push's objects added.
func (h held) view(g git.Git) git.Git {
	return g.With("GIT_DIR="+h.dir, "GIT_OBJECT_DIRECTORY="+h.objects)
}

// take checks the request, and every object as fsck does.
func (h held) take(ctx context.Context, pack io.Reader) error {
	if err := checkBare(ctx, h.Repo); err != nil {
		return err
	}
	refs, err := h.git().Refs(ctx)
	if err != nil {
		return err
	}
	if err := h.check(refs); err != nil {
		return err
	}
	info := filepath.Join(h.objects, "info")
	err = errors.Join(os.Mkdir(info, 0o700), os.WriteFile(filepath.Join(info, "alternates"), []byte(filepath.Join(h.dir, "objects")+"\n"), 0o600))
	if err != nil || !slices.ContainsFunc(h.updates, func(u Update) bool { return !u.Deleted }) {
		return err
	}
	err = h.view(h.git()).Stream(ctx, pack, nil, git.IndexPackArgs()...)
	return link{}.explain("the push has damaged objects, or needs history that the upstream lacks; see what git fsck says", err)
}

// decide asks for permission, and forwards the push if it gets it.
func (h held) decide(ctx context.Context) (outcome, error) {
	push := Push{Repo: h.Repo, Updates: slices.Clone(h.updates)}
	for i := range push.Updates {
		if err := describe(ctx, h.view(h.git()), &push.Updates[i]); err != nil {
			return outcome{}, link{}.explain("cannot read the commits for "+push.Updates[i].Ref, err)
		}
	}
	large, err := h.review(ctx)
	if err != nil {
		return outcome{}, err
	}
	if err := h.config.Permit(ctx, push); err != nil {
		return outcome{}, err
	}
	result, err := h.forward(ctx, large)
	if err == nil && h.config.Pushed != nil {
		h.config.Pushed(ctx, push)
	}
	return result, err
}

func describe(ctx context.Context, repo git.Git, u *Update) (err error) {
	if u.Deleted {
		return nil
	}
	gained := []string{u.New, "--not", u.Old}
	if u.Created {
		gained = []string{u.New, "--not", "--branches", "--tags"}
	} else if u.Dropped, err = count(ctx, repo, u.Old, "--not", u.New); err != nil {
		return err
	}
	if u.Total, err = count(ctx, repo, gained...); err != nil {
		return err
	}
	u.Forced = !u.Created && (u.Dropped > 0 || u.Total == 0 || strings.HasPrefix(u.Ref, "refs/tags/"))
	if u.Total == 0 {
		return nil
	}
	format := fmt.Sprintf("--format=%%H%%n%%<(%[1]d,trunc)%%an%%n%%<(%[1]d,trunc)%%s", maxSubjectRunes)
	records, err := repo.Records(ctx, slices.Concat([]string{"log", "-z", format, "-n", strconv.Itoa(maxCommits)}, gained, []string{"--"})...)
	for _, record := range records {
		id, rest, _ := strings.Cut(record, "\n")
		author, subject, _ := strings.Cut(rest, "\n")
		u.Commits = append(u.Commits, Commit{ID: id, Subject: plain(subject, maxSubjectRunes), Author: plain(author, maxSubjectRunes)})
	}
	return err
}

func count(ctx context.Context, repo git.Git, revs ...string) (int, error) {
	out, err := repo.Output(ctx, slices.Concat([]string{"rev-list", "--count"}, revs, []string{"--"})...)
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(out)
}
