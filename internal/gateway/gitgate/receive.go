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
	// maxCommits limits how many commits an approval lists for one ref.
	maxCommits      = 20
	maxSubjectRunes = 200
)

// pendingPush is a push that has not been permitted yet. Its objects are in a quarantine
// folder, apart from the mirror's, which is removed when the request ends.
type pendingPush struct {
	*mirror
	request
	// objects is the quarantine folder.
	objects string
}

// servePush answers a receive-pack request: it checks the push, asks for permission, and forwards it.
// Once the commands have been read, a failure is reported in git's protocol, ref by ref, and not returned.
func (m *mirror) servePush(w http.ResponseWriter, r *http.Request) error {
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
	objects, err := os.MkdirTemp(m.config.Dir, "push")
	if err != nil {
		return fmt.Errorf("create a folder for the push: %w", err)
	}
	defer os.RemoveAll(objects)
	p := pendingPush{mirror: m, request: req, objects: objects}
	err = p.receive(r.Context(), body)
	// The rest of the body is drained. Git reads the response only after it has sent everything,
	// and net/http notices a disconnect only after the body has been read.
	_, unread := io.Copy(io.Discard, body)
	if _, over := errors.AsType[*http.MaxBytesError](unread); over {
		err = fmt.Errorf("a push may have %d GiB: push fewer commits at a time", maxPushBytes>>30)
	}
	out := reporter{flushWriter{w}, req}
	var result pushResult
	if err == nil {
		out.keepAlive(func() { result, err = p.decide(r.Context()) })
	}
	out.report(result, err)
	return nil
}

// withObjects points a git command at the mirror's refs, and at the quarantine together with the mirror's objects.
func (p pendingPush) withObjects(g git.Git) git.Git {
	return g.With("GIT_DIR="+p.dir, "GIT_OBJECT_DIRECTORY="+p.objects)
}

// receive validates the push's commands, and unpacks its objects into quarantine with the checks of git fsck.
func (p pendingPush) receive(ctx context.Context, pack io.Reader) error {
	if err := checkBare(ctx, p.Repo); err != nil {
		return err
	}
	refs, err := p.git().Refs(ctx)
	if err != nil {
		return fmt.Errorf("list the upstream's refs: %w", err)
	}
	if err := p.check(refs); err != nil {
		return err
	}
	if err := p.borrowMirrorObjects(); err != nil {
		return fmt.Errorf("prepare a folder for the push: %w", err)
	}
	// A push that only deletes refs comes without a pack.
	hasPack := slices.ContainsFunc(p.updates, func(update Update) bool { return !update.Deleted })
	if !hasPack {
		return nil
	}
	err = p.withObjects(p.git()).Stream(ctx, pack, nil, git.IndexPackArgs()...)
	return describeLocalError("the push has damaged objects, or needs history that the upstream lacks; see what git fsck says", err)
}

// borrowMirrorObjects makes the mirror's objects visible from the quarantine, as an alternate.
func (p pendingPush) borrowMirrorObjects() error {
	info := filepath.Join(p.objects, "info")
	if err := os.Mkdir(info, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(info, "alternates"), []byte(filepath.Join(p.dir, "objects")+"\n"), 0o600)
}

// decide describes the push, asks for permission, and forwards the push if that is given.
func (p pendingPush) decide(ctx context.Context) (pushResult, error) {
	push := Push{Repo: p.Repo, Updates: slices.Clone(p.updates)}
	for i := range push.Updates {
		if err := describe(ctx, p.withObjects(p.git()), &push.Updates[i]); err != nil {
			return pushResult{}, describeLocalError("cannot read the commits for "+push.Updates[i].Ref, err)
		}
	}
	lfsFiles, err := p.review(ctx)
	if err != nil {
		return pushResult{}, err
	}
	if err := p.config.Permit(ctx, push); err != nil {
		return pushResult{}, err
	}
	result, err := p.forward(ctx, lfsFiles)
	if err != nil {
		return result, err
	}
	if p.config.Pushed != nil {
		p.config.Pushed(ctx, push)
	}
	return result, nil
}

// describe fills in what an update does to the history: the commits that it adds and drops, and whether it is forced.
func describe(ctx context.Context, repo git.Git, update *Update) error {
	if update.Deleted {
		return nil
	}
	gained := []string{update.New, "--not", update.Old}
	if update.Created {
		gained = []string{update.New, "--not", "--branches", "--tags"}
	}
	var err error
	update.Total, err = countCommits(ctx, repo, gained...)
	if err != nil {
		return err
	}
	if !update.Created {
		update.Dropped, err = countCommits(ctx, repo, update.Old, "--not", update.New)
		if err != nil {
			return err
		}
		fastForward := update.Dropped == 0 && update.Total > 0
		update.Forced = !fastForward || strings.HasPrefix(update.Ref, "refs/tags/")
	}
	if update.Total == 0 {
		return nil
	}
	update.Commits, err = newestCommits(ctx, repo, gained)
	return err
}

// newestCommits lists up to maxCommits commits of a revision range.
func newestCommits(ctx context.Context, repo git.Git, revs []string) ([]Commit, error) {
	// Each record has three lines: the ID, the author and the subject. Git truncates the last two.
	format := fmt.Sprintf("--format=%%H%%n%%<(%[1]d,trunc)%%an%%n%%<(%[1]d,trunc)%%s", maxSubjectRunes)
	args := slices.Concat([]string{"log", "-z", format, "-n", strconv.Itoa(maxCommits)}, revs, []string{"--"})
	records, err := repo.Records(ctx, args...)
	if err != nil {
		return nil, fmt.Errorf("list commits: %w", err)
	}
	var newest []Commit
	for _, record := range records {
		id, rest, _ := strings.Cut(record, "\n")
		author, subject, _ := strings.Cut(rest, "\n")
		newest = append(newest, Commit{ID: id, Subject: sanitize(subject, maxSubjectRunes), Author: sanitize(author, maxSubjectRunes)})
	}
	return newest, nil
}

func countCommits(ctx context.Context, repo git.Git, revs ...string) (int, error) {
	out, err := repo.Output(ctx, slices.Concat([]string{"rev-list", "--count"}, revs, []string{"--"})...)
	if err != nil {
		return 0, fmt.Errorf("count commits: %w", err)
	}
	return strconv.Atoi(out)
}
