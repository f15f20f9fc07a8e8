package pulls

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"slices"

	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/digest"
	"github.com/dispatch/dispatch/internal/forge/github"
	"github.com/dispatch/dispatch/internal/gateway/forgeauth"
	"github.com/dispatch/dispatch/internal/gateway/gitgate"
	"github.com/dispatch/dispatch/internal/store"
)

// requestForge is a connection to the forge of a request's one repo.
type requestForge struct {
	*forgeauth.Connection
	workspaceID string
	// repos are the request's, written out. They are empty if it goes on in an existing space.
	repos []run.Source
}

// atPullRequest returns the repos with which a space starts at the head of a pull request, on a branch of that name.
func (f requestForge) atPullRequest(number int, branch string) []run.Source {
	repos := slices.Clone(f.repos)
	for i := range repos {
		repos[i].Ref = f.Where.PullRef(number)
		repos[i].Pin = run.Pin{Branch: branch}
	}
	return repos
}

// connectFor connects to the forge of a request's repo. The caller closes the connection.
func (s *Service) connectFor(ctx context.Context, request run.Request, userID string, need github.Access) (requestForge, error) {
	workspace, err := runs.FindWorkspace(ctx, s.DB.Reader, request.Workspace)
	if err != nil {
		return requestForge{}, err
	}
	var space run.Space
	if len(request.Repos) == 0 && request.Space != "" {
		space, err = runs.FindSpace(ctx, s.DB.Reader, workspace.ID, request.Space)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return requestForge{}, err
		}
	}
	sources := space.Repos
	if space.ID == "" || !space.VisibleTo(userID) {
		if len(request.Repos) == 0 {
			for _, linked := range workspace.Repos {
				request.Repos = append(request.Repos, run.Source{Location: linked.Name})
			}
		}
		if sources, err = runs.Sources(workspace, request); err != nil {
			return requestForge{}, err
		}
	}
	if len(sources) != 1 {
		return requestForge{}, run.Invalidf("an issue or a pull request is in one repo: name that one with -C")
	}
	upstream, err := gitgate.Upstream(ctx, sources[0].Location)
	if err != nil {
		return requestForge{}, err
	}
	if upstream == "" {
		return requestForge{}, run.Invalidf("%s has no remote, so it has no issues or pull requests: add one, or name the repo by its URL", sources[0].Location)
	}
	connection, err := s.Forge.Connect(ctx, forgeauth.Actor{UserID: userID, WorkspaceID: workspace.ID}, upstream, need)
	return requestForge{Connection: connection, workspaceID: workspace.ID, repos: request.Repos}, err
}

// Complete returns a request with what it names on a forge filled in: the text and the images of its issue, or the branch of its pull request.
func (s *Service) Complete(ctx context.Context, request run.Request, userID string) (run.Request, error) {
	if request.Issue <= 0 && request.PullRequest <= 0 {
		return request, nil
	}
	if err := request.Validate(); err != nil && request.Issue != 0 {
		return request, err
	}
	found, err := s.connectFor(ctx, request, userID, github.ReadItems)
	if err != nil {
		// Git alone can fetch a pull request, so that needs no token.
		if request.Issue == 0 {
			return request, nil
		}
		return request, err
	}
	defer found.Close()
	if request.Issue != 0 {
		_, err = s.readIssue(ctx, found, &request, userID)
		return request, err
	}
	var existing forge.PullRequest
	if request.Mode == run.Chat {
		// If this fails the worktree is on no branch, which `dispatch pr` does not need. The fetch says what else is wrong.
		existing, _ = found.PullRequest(ctx, request.PullRequest)
	}
	request.Repos = found.atPullRequest(request.PullRequest, existing.Head.Name)
	return request, nil
}

// readIssue replaces a request's issue with a prompt and attachments.
func (s *Service) readIssue(ctx context.Context, found requestForge, request *run.Request, userID string) (digest.Conversation, error) {
	number := request.Issue
	read, err := digest.NewReader(found).Conversation(ctx, forge.Item{Number: number})
	switch refusal := forge.Refusal(err); {
	case refusal.Status == http.StatusNotFound:
		return read, run.Invalidf("%s has no issue #%d that the server's token can read: check the number, and the token's access to issues", found.Where.Path, number)
	case refusal.Status != 0:
		return read, forgeauth.ExplainRefusal(err)
	case err != nil:
		return read, err
	case read.Issue.IsPull:
		return read, run.Invalidf("#%d is a pull request: give --pr %[1]d, with --mode chat to work on it", number)
	}

	type file struct {
		address string
		content []byte
	}
	var files []file
	var missing, seen []string
	for _, address := range read.Files {
		if slices.Contains(seen, address) {
			continue
		}
		seen = append(seen, address)
		if len(files)+len(request.Attachments) >= run.MaxAttachments {
			missing = append(missing, address)
			continue
		}
		content, err := found.Attachment(ctx, read.Issue.Item, address)
		if err != nil {
			missing = append(missing, address)
			continue
		}
		files = append(files, file{address, content})
	}
	// The uploads come after the last request to the forge, since they may begin the transaction of the whole request.
	for _, f := range files {
		name := "file"
		if parsed, err := url.Parse(f.address); err == nil {
			name = path.Base(parsed.Path)
		}
		attachment, err := s.Runs.Upload(ctx, found.workspaceID, userID, name, f.content)
		if run.IsInvalid(err) {
			missing = append(missing, f.address)
			continue
		}
		if err != nil {
			return read, err
		}
		request.Attachments = append(request.Attachments, attachment.ID)
	}

	request.Prompt = issueTask(read, request.Prompt, missing[:min(len(missing), maxMissing)])
	request.Issue = 0
	request.Repos = slices.Clone(found.repos)
	for i := range request.Repos {
		request.Repos[i].Issue = number
	}
	return read, nil
}

// maxMissing is how many files that could not be attached are named to the agent.
const maxMissing = 20
