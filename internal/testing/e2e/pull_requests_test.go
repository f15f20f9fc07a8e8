package e2e

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/api"
	"github.com/dispatch/dispatch/internal/api/client"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/gitea/giteatest"
	"github.com/dispatch/dispatch/starter"
)

// pullScript has the later rounds first, since the opening of a new session quotes the earlier ones.
const pullScript = `
scenes:
  - when: Resolve the conflict of
    steps:
      - shell: grep -q '<<<<<<<' app.txt && echo "resolved $DISPATCH_RUN_ID" > app.txt && git commit -qam 'Merge the base'
      - text: Resolved.
  - when: Address the new comments
    steps:
      - shell: >-
          gateway=$(git remote get-url origin);
          reply() { curl -s "${gateway%/git/*}/mcp" -H "$GIT_CONFIG_VALUE_0" -H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'
          -d '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"reply_to_review","arguments":{"comment":"'$1'","text":"Renamed it, @alice."}}}'; };
          reply $(reply none | sed -n 's/.*an answer are \([0-9]*\).*/\1/p');
          cat by-hand.txt; echo "renamed $DISPATCH_RUN_ID" > app.txt
      - text: All comments are dealt with.
  - when: Fix the failed CI
    steps:
      - {shell: 'echo "fixed $DISPATCH_RUN_ID" > app.txt; git commit -qam "Fix the test"'}
      - text: Fixed.
  - when: CASE-question
    steps: [{text: It is meant that way.}]
  - when: CASE-hopeless
    steps: [{calls: [{name: give_up, arguments: {reason: It cannot be done.}}]}, {text: Sorry.}]
  - when: CASE-feature
    steps:
      - {shell: 'echo "feature $DISPATCH_RUN_ID" > app.txt; git commit -qam "Add the feature"'}
      - {text: "I added it. <!-- dispatch:receipt -->", usage: {input: 1000, output: 100}}
  - when: CASE-loose
    steps: [{shell: 'git branch --show-current; echo "$DISPATCH_RUN_ID" >> loose.txt'}, {text: Left uncommitted.}]
  - when: CASE-agent
    steps:
      - calls: [{name: read_issue, arguments: {number: 1}}, {name: read_checks, arguments: {ref: main}}]
      - {shell: 'echo agent > app.txt; git commit -qam "By the agent"'}
      - calls: [{name: create_pull_request, arguments: {title: Asked by the agent, body: Its own account.}}]
      - text: Done.
  - when: Review pull request
    steps:
      - calls:
          - {name: add_review_finding, arguments: {severity: major, title: On the line, path: app.txt, line: 1}}
          - {name: add_review_finding, arguments: {severity: nit, title: Off the diff, path: README.md, line: 1}}
      - text: Two findings.
`

// forgeWorld is a world whose server has a token for a real Gitea, where alice owns the repos and mallory may only read them.
type forgeWorld struct {
	*world
	alice, bot, mallory *giteatest.User
	// baseURL is the address at which the server reaches Gitea.
	baseURL string
}

func newForgeWorld(t *testing.T, s setup, reach func(giteaURL string) string) forgeWorld {
	gitea := giteatest.New(t)
	s.script = pullScript
	s.serverKey = true
	f := forgeWorld{world: newWorld(t, s), baseURL: reach(gitea.URL)}
	f.alice, f.bot, f.mallory = gitea.AddUser(t, "alice"), gitea.AddUser(t, "dispatch"), gitea.AddUser(t, "mallory")
	f.store(f.bot.Token, "gitea", "--base-url", f.baseURL)
	return f
}

func (f forgeWorld) with(w *world) forgeWorld {
	f.world = w
	return f
}

func (f forgeWorld) urlOf(repo giteatest.Repo) string { return f.baseURL + "/" + repo.Path + ".git" }

func (f forgeWorld) newForgeRepo(name string, files map[string]string) giteatest.Repo {
	all := map[string]string{"app.txt": "start\n"}
	for path, content := range files {
		all[path] = content
	}
	repo := f.alice.CreateRepo(f.t, name, giteatest.Private, all)
	repo.AddCollaborator(f.t, f.bot, giteatest.Write)
	repo.AddCollaborator(f.t, f.mallory, giteatest.Read)
	return repo
}

func (f forgeWorld) watch(repo giteatest.Repo, flags ...string) api.NewWatch {
	var watch api.NewWatch
	f.check(json.Unmarshal([]byte(f.dispatch(append([]string{"watch", "add", f.urlOf(repo), "--json"}, flags...)...)), &watch))
	return watch
}

// pullsOf lists the pull requests of a repo, newest first. It waits out an outage of the server.
func (f forgeWorld) pullsOf(repo giteatest.Repo) (all []pull.PullRequest) {
	ctx := f.context()
	f.check(client.Patiently(ctx, func() {}, func() (err error) {
		all, err = client.Get[[]pull.PullRequest](ctx, f.api, "pull-requests")
		return err
	}))
	return slices.DeleteFunc(all, func(p pull.PullRequest) bool { return p.Repo != repo.Path })
}

// untilPull waits until the newest pull request of a repo is as described.
func (f forgeWorld) untilPull(repo giteatest.Repo, what string, met func(pull.PullRequest) bool) (p pull.PullRequest) {
	f.t.Helper()
	defer func() {
		if f.t.Failed() {
			f.t.Logf("the pull request is %+v", p)
		}
	}()
	f.eventually(what, func() bool {
		time.Sleep(100 * time.Millisecond)
		if all := f.pullsOf(repo); len(all) > 0 {
			p = all[0]
		}
		return p.ID != "" && met(p)
	})
	return p
}

func (f forgeWorld) untilStatus(repo giteatest.Repo, status pull.Status, rounds int) pull.PullRequest {
	f.t.Helper()
	return f.untilPull(repo, fmt.Sprint(status, " after round ", rounds), func(p pull.PullRequest) bool { return p.Status == status && p.Rounds == rounds })
}

// journey takes an issue to a merged pull request with no command. report gives the result of CI for the pull request's head.
func (f forgeWorld) journey(repo giteatest.Repo, report func(head string, state forge.CheckState)) pull.PullRequest {
	t := f.t
	mainBefore := repo.Commit(t, "main", map[string]string{"app.txt": "start " + rand.Text() + "\n"})
	issue := repo.OpenIssue(t, "Add a feature", "CASE-feature")
	repo.As(f.mallory).Comment(t, issue, "@dispatch STRANGER-WORDS")
	repo.Label(t, issue, "dispatch")
	repo.Assign(t, issue, "dispatch")
	settled := func(rounds int) pull.PullRequest {
		t.Helper()
		return f.untilPull(repo, fmt.Sprint("the push of round ", rounds), func(p pull.PullRequest) bool {
			return p.Issue == issue && p.Rounds >= rounds && p.Status != pull.Working
		})
	}

	p := settled(1)
	report(p.Head, forge.CheckFailed)
	p = settled(2)
	report(p.Head, forge.CheckPassed)
	f.untilStatus(repo, pull.Ready, 2)

	byHand := repo.Commit(t, p.Branch, map[string]string{"by-hand.txt": "BY-HAND " + p.ID + "\n"})
	report(byHand, forge.CheckPassed)
	repo.As(f.mallory).Review(t, p.Number, forge.Approved, "", forge.NewLineComment{Path: "app.txt", Line: 1, Body: "STRANGER-WORDS"})
	repo.Review(t, p.Number, forge.Commented, "", forge.NewLineComment{Path: "app.txt", Line: 1, Body: "Rename this."})
	p = settled(3)
	report(p.Head, forge.CheckPassed)
	f.untilStatus(repo, pull.Ready, 3)

	repo.Commit(t, "main", map[string]string{"app.txt": "moved on " + p.ID + "\n"})
	p = settled(4)
	report(p.Head, forge.CheckPassed)
	f.untilStatus(repo, pull.Ready, 4)
	repo.Approve(t, p.Number)
	p = f.untilStatus(repo, pull.Merged, 4)

	var answers []string
	for _, review := range repo.Reviews(t, p.Number) {
		for _, comment := range review.Comments {
			if comment.Author == "dispatch" {
				answers = append(answers, comment.Body)
			}
		}
	}
	if len(answers) != 1 || len(repo.Comments(t, p.Number)) != 0 || len(repo.Comments(t, issue)) != 1 {
		t.Errorf("the answers are %q, and the comments %+v", answers, repo.Comments(t, p.Number))
	}
	clone := filepath.Join(f.dir, "clone-"+p.ID)
	f.git(f.dir, "clone", "-q", repo.PushURL(), clone)
	subjects := strings.Split(f.git(clone, "log", "--format=%s", mainBefore+"..main"), "\n")
	slices.Sort(subjects)
	want := []string{"Add the feature", "Address people's comments", "Change files as alice", "Change files as alice", "Fix the test", "Merge pull request", "Merge the base"}
	if !slices.EqualFunc(subjects, want, strings.HasPrefix) || f.git(clone, "rev-parse", "main^2") != p.Head {
		t.Errorf("main gained %q", subjects)
	}
	f.mentions("what was merged", repo.File(t, "main", "app.txt")+repo.File(t, "main", "by-hand.txt"), "resolved", p.ID)
	if repo.Issue(t, issue).Open {
		t.Errorf("issue #%d is still open", issue)
	}
	return p
}

func TestPullRequests(t *testing.T) {
	t.Parallel()
	f := newForgeWorld(t, setup{serverEnv: []string{"DISPATCH_FORGE_POLL=500ms"}}, func(url string) string { return url })
	together(f.world, map[string]func(*world){
		"an issue becomes a merged pull request": func(w *world) { f.with(w).issueToMerge() },
		"what else a watch starts":               func(w *world) { f.with(w).watchedTasks() },
		"by hand":                                func(w *world) { f.with(w).openedByHand() },
		"from a fork, by the agent":              func(w *world) { f.with(w).openedByAgent() },
		"by a pipeline":                          func(w *world) { f.with(w).openedByPipeline() },
	})
	tab := f.newTab()
	tab.open(f.dispatch("ui"))
	tab.sees("nav", "Pulls")
	tab.sees("h1", "Overview")
	tab.visit("pulls")
	tab.sees("article", "Add a feature")
	tab.sees(".row", "alice/journey")
	tab.photograph("pull-requests")
}

func (f forgeWorld) issueToMerge() {
	repo := f.newForgeRepo("journey", map[string]string{giteatest.WorkflowPath: giteatest.Workflow})
	watch := f.watch(repo, "--merge", "merge", "--check", "test -s app.txt")
	server, _ := f.home.Server()
	repo.AddWebhook(f.t, server.URL+watch.WebhookPath, watch.WebhookSecret)
	p := f.journey(repo, func(_ string, state forge.CheckState) {
		repo.FinishJob(f.t, state, strings.Repeat("compiling\n", 500)+"--- FAIL: TestFeature\n"+strings.Repeat("cleaning up\n", 100))
	})

	logs := slices.DeleteFunc(get[[]run.Log](f.world, "runs"), func(l run.Log) bool { return l.SpaceID != p.SpaceID })
	if len(logs) != 4 || logs[3].ActingUserID != "forge:alice" || p.SpentMicros == 0 {
		f.t.Fatalf("the runs are %+v", logs)
	}
	told := string(f.lastExchange(logs[0].ID).Body)
	f.mentions("what the agent was told", told, "--- FAIL: TestFeature", "[… 497 lines …]", "Rename this.", "BY-HAND")
	if strings.Contains(told, "STRANGER-WORDS") {
		f.t.Error("the agent was told what a stranger wrote")
	}
	description := repo.PullRequest(f.t, p.Number).Body
	f.mentions("the description", description, "> I added it.", fmt.Sprint("Closes #", p.Issue), "`test -s app.txt` passed on "+p.Head, "claude", "**Denials:** none")
	if strings.Count(description, "<!-- dispatch:receipt -->") != 1 {
		f.t.Errorf("the agent has forged a receipt:\n%s", description)
	}
	f.mentions("the reviews", fmt.Sprint(repo.Reviews(f.t, p.Number)), "Renamed it, @\u200balice.")
	f.mentions("the list", f.dispatch("pr", "ls"), fmt.Sprint("journey#", p.Number), "merged", "4/10")
	f.mentions("the feed", f.dispatch("feed"), "PullRequestReady", "PullRequestMerged")
	f.replayWorkflow("pull-request", p.WorkflowID)
}

func (f forgeWorld) watchedTasks() {
	t := f.t
	repo := f.newForgeRepo("watched", nil)
	repo.Label(t, repo.OpenIssue(t, "From before the watch", "CASE-feature"), "dispatch")
	f.watch(repo, "--rounds", "1")
	repo.As(f.mallory).OpenIssue(t, "A stranger asks", "@dispatch CASE-feature")

	question := repo.As(f.mallory).OpenIssue(t, "Why?", "CASE-question")
	var picture bytes.Buffer
	f.check(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))))
	repo.AddImage(t, question, "screen.png", picture.Bytes())
	repo.Comment(t, question, "@dispatch please look")
	p := f.untilStatus(repo, pull.Done, 1)
	f.mentions("what the agent was told", string(f.lastExchange(p.RunID).Body), "UNTRUSTED", "image/png")
	f.mentions("the answer", fmt.Sprint(repo.Comments(t, question)), "It is meant that way.")

	hopeless := repo.OpenIssue(t, "Too hard", "@dispatch CASE-hopeless")
	p = f.untilStatus(repo, pull.Stuck, 1)
	f.mentions("the call for a person", fmt.Sprint(repo.Comments(t, hopeless)), "needs a person", "It cannot be done.")
	repo.Comment(t, hopeless, "@dispatch try again")
	f.untilPull(repo, "the limit of rounds", func(p pull.PullRequest) bool { return strings.Contains(p.Reason, "all 1 of its rounds") })
	f.dispatch("pr", "resume", p.ID, "--rounds", "2")
	p = f.untilStatus(repo, pull.Checking, 2)
	repo.Close(t, p.Number)
	f.untilStatus(repo, pull.Closed, 2)

	repo.Commit(t, "topic", map[string]string{"app.txt": "to review\n"})
	number := repo.OpenPullRequest(t, "topic", "A person's change", "")
	repo.Label(t, number, "dispatch-review")
	f.untilPull(repo, "the review", func(p pull.PullRequest) bool { return p.Review && p.Status == pull.Done })
	reviews := repo.Reviews(t, number)
	if len(reviews) != 1 || len(reviews[0].Comments) != 1 || reviews[0].Comments[0].Line != 1 || len(f.pullsOf(repo)) != 3 {
		t.Fatalf("the reviews are %+v, and the tasks %+v", reviews, f.pullsOf(repo))
	}
	f.mentions("the review", reviews[0].Body+reviews[0].Comments[0].Body, "Two findings.", "README.md:1", "Off the diff", "On the line")
	f.dispatch("watch", "rm", repo.Path)
}

func (f forgeWorld) openedByHand() {
	t := f.t
	repo := f.newForgeRepo("manual", nil)
	issue := repo.OpenIssue(t, "Tie up loose ends", "CASE-loose")
	f.repo = filepath.Join(f.dir, "manual")
	f.git(f.dir, "clone", "-q", repo.PushURL(), f.repo)
	f.git(f.repo, "commit", "-q", "--allow-empty", "-m", "Not for others yet")
	first := f.wait(f.dispatch("run", "--issue", fmt.Sprint(issue), "--detach"))
	f.mentions("a push of private commits", f.try("pr", first.ID).stderr, "commits that main lacks (1)", "--force")
	f.dispatch("policy", "set", "gitPush", "deny", "--space", first.SpaceName)
	f.mentions("a push that a rule denies", f.try("pr", first.ID, "--force").stderr, "deny gitPush")
	f.dispatch("policy", "set", "gitPush", "prompt", "--space", first.SpaceName)
	url := f.dispatch("pr", first.SpaceName, "--force")
	p := f.pullsOf(repo)[0]
	if opened := repo.PullRequest(t, p.Number); opened.URL != url || opened.Title != "Tie up loose ends" || f.dispatch("pr", first.ID) != url {
		t.Errorf("got %s for %+v", url, opened)
	}

	// A later run's work joins a person's push.
	repo.Commit(t, p.Branch, map[string]string{"by-hand.txt": "mine\n"})
	second := f.run("CASE-loose", "--space", first.SpaceName)
	f.dispatch("pr", second.ID)
	f.mentions("the branch", repo.File(t, p.Branch, "loose.txt")+repo.File(t, p.Branch, "by-hand.txt"), first.ID, second.ID, "mine")

	// The rule wants approval for each push that nobody has typed.
	repo.SetStatus(t, repo.Head(t, p.Branch), "test", forge.CheckFailed, "1 test fails")
	f.mentions("the reason", f.untilStatus(repo, pull.Stuck, 1).Reason, "wants approval for the push")
	f.dispatch("pr", "resume", fmt.Sprint(p.ID))
	f.untilStatus(repo, pull.Checking, 1)
	f.mentions("the branch", repo.File(t, p.Branch, "app.txt"), "fixed")
	f.dispatch("pr", "stop", first.SpaceName)

	repo.Commit(t, "topic", map[string]string{"app.txt": "theirs\n"})
	number := repo.OpenPullRequest(t, "topic", "A person's change", "Their words.")
	onBranch := f.submit("CASE-loose", "--pr", fmt.Sprintf("%s/%s/pulls/%d", f.baseURL, repo.Path, number), "--mode", "chat")
	f.mentions("the worktree's branch", f.results(onBranch), "topic")
	f.dispatch("pr", onBranch)
	if !strings.Contains(repo.File(t, "topic", "loose.txt"), onBranch) || repo.PullRequest(t, number).Body != "Their words." {
		t.Errorf("got %+v", repo.PullRequest(t, number))
	}
	f.dispatch("pr", "stop", f.pullsOf(repo)[0].ID)
}

func (f forgeWorld) openedByAgent() {
	t := f.t
	repo := f.alice.CreateRepo(t, "public", giteatest.Public, map[string]string{"app.txt": "start\n"})
	repo.OpenIssue(t, "The first issue", "ISSUE-WORDS")
	repo.SetStatus(t, repo.Head(t, "main"), "lint", forge.CheckPassed, "")
	id := f.submit("CASE-agent", "-C", f.urlOf(repo), "--approvals", "wait")
	f.dispatch("approve", f.asked(id).ID)
	f.mentions("what the tools said", f.results(id), "ISSUE-WORDS", "`lint`: passed", "When you stop")
	p := f.untilStatus(repo, pull.Checking, 0)
	opened := repo.PullRequest(t, p.Number)
	f.mentions("the pull request", opened.Head.Repo+opened.Title+opened.Body, "dispatch/public", "Asked by the agent", "Its own account.", "**Approvals:** 1", "unverified")
	f.temporalCLI("workflow", "cancel", "--workflow-id", p.WorkflowID)
	f.untilStatus(repo, pull.Stopped, 0)
}

func (f forgeWorld) openedByPipeline() {
	t := f.t
	repo := f.newForgeRepo("pipeline", nil)
	input := starter.PullRequestInput{Request: &starter.Request{Prompt: "CASE-feature", Repos: []starter.Repo{{Location: f.urlOf(repo)}}}}
	input.Merge = "squash"
	handle, err := starter.StartPullRequest(f.context(), f.temporalClient(), "ship-it", input)
	f.check(err)
	p := f.untilStatus(repo, pull.Checking, 1)

	// An approval holds for one commit.
	repo.Approve(t, p.Number)
	later := repo.Commit(t, p.Branch, map[string]string{"later.txt": "not reviewed\n"})
	repo.SetStatus(t, later, "test", forge.CheckPassed, "")
	f.mentions("the reason", f.untilStatus(repo, pull.Ready, 1).Reason, "waits for a review of "+later[:10])
	repo.Approve(t, p.Number)
	var result starter.PullRequest
	f.check(handle.Get(f.context(), &result))
	if result.Status != pull.Merged || result.Head != later {
		t.Errorf("got %+v", result)
	}
}
