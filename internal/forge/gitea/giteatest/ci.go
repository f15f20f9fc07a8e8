//go:build unix

package giteatest

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/forge"
)

// SetStatus reports a check on a commit, as an outside CI service does. It has no log.
func (r Repo) SetStatus(t testing.TB, commit, name string, state forge.CheckState, summary string) {
	t.Helper()
	states := map[forge.CheckState]string{forge.CheckPending: "pending", forge.CheckPassed: "success", forge.CheckFailed: "failure"}
	r.Call(t, http.MethodPost, "/statuses/"+commit, Fields{"context": name, "state": states[state], "description": summary}, nil)
}

// A repo that has Workflow at WorkflowPath queues one job of Gitea Actions for each push to a branch other than main.
// Its check is named JobName, and is pending until FinishJob.
const (
	WorkflowPath = ".gitea/workflows/ci.yaml"
	Workflow     = "name: ci\non:\n  push:\n    branches-ignore: [main]\njobs:\n  test:\n    runs-on: test\n    steps:\n      - run: make test\n"
	JobName      = "ci / test (push)"
)

// FinishJob acts as a runner of Gitea Actions, which runs nothing: it waits for the repo's next job,
// and reports this result and log. It returns the job's commit. The user must be the repo's owner.
//
// A client that is not the owner's gets a private repo's logs only while no other repo of the server has had a job.
func (r Repo) FinishJob(t testing.TB, state forge.CheckState, log string) string {
	t.Helper()
	runner := r.registerRunner(t)
	var fetched struct {
		Task struct {
			ID      string
			Context struct{ SHA string }
		}
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		runner.call(t, "FetchTask", Fields{}, &fetched)
		if fetched.Task.ID != "" {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("%s has queued no job", r.Path)
		}
	}
	now := time.Now().UTC().Format(time.RFC3339)
	var rows []Fields
	for line := range strings.SplitSeq(strings.TrimSuffix(log, "\n"), "\n") {
		rows = append(rows, Fields{"time": now, "content": line})
	}
	runner.call(t, "UpdateLog", Fields{"taskId": fetched.Task.ID, "rows": rows, "noMore": true}, nil)
	result := "RESULT_FAILURE"
	if state == forge.CheckPassed {
		result = "RESULT_SUCCESS"
	}
	runner.call(t, "UpdateTask", Fields{"state": Fields{"id": fetched.Task.ID, "result": result, "stoppedAt": now}}, nil)
	return fetched.Task.Context.SHA
}

// runner speaks the protocol of Gitea's runners, in its JSON form.
type runner struct {
	UUID, Token string

	server *Server
}

func (r Repo) registerRunner(t testing.TB) runner {
	t.Helper()
	var registration struct{ Token string }
	r.Call(t, http.MethodPost, "/actions/runners/registration-token", nil, &registration)
	registered := struct{ Runner runner }{runner{server: r.user.server}}
	registered.Runner.call(t, "Register", Fields{"name": "test", "token": registration.Token, "labels": []string{"test"}}, &registered)
	return registered.Runner
}

func (r runner) call(t testing.TB, method string, body Fields, result any) {
	t.Helper()
	request := jsonRequest(t, http.MethodPost, r.server.URL+"/api/actions/runner.v1.RunnerService/"+method, body)
	request.Header.Set("X-Runner-UUID", r.UUID)
	request.Header.Set("X-Runner-Token", r.Token)
	send(t, browser(t), request, result)
}
