package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/dispatch/dispatch/internal/testing/testenv"
)

// release is a commit whose programs have written data that users hold.
type release struct {
	format int
	commit string
}

// releases has one row for each released format.
var releases = []release{
	{format: 1, commit: "ee1d3b78e5b0f9b9600830d5ac4e072b0a345c8b"},
}

// programs drives a world with one version's CLI, and with plain HTTP. It uses none of today's client code,
// which need not work with an old server.
type programs struct {
	*world
	bin string
}

func (w *world) released(r release) programs {
	return programs{w, testenv.Release(w.t, r.commit)}
}

func (w *world) current() programs {
	return programs{w, filepath.Dir(testenv.Program(w.t, "dispatch"))}
}

// cli runs a command that has to succeed, and returns its trimmed stdout.
func (p programs) cli(args ...string) string {
	p.t.Helper()
	return p.cliWithInput("", args...)
}

func (p programs) cliWithInput(input string, args ...string) string {
	p.t.Helper()
	cmd := p.command(filepath.Join(p.bin, "dispatch"), args...)
	cmd.Stdin = strings.NewReader(input)
	return p.must(cmd)
}

// finish runs a task that has to be delivered, and returns the run's id.
func (p programs) finish(prompt string, flags ...string) string {
	p.t.Helper()
	id := p.cli(append([]string{"run", "--detach", prompt}, flags...)...)
	p.cli("wait", id)
	return id
}

// answer returns the body of a GET request by the owner.
func (p programs) answer(route string) string {
	p.t.Helper()
	server, _ := p.home.Server()
	token, err := p.home.Token()
	p.check(err)
	status, body := p.exchange(token, http.MethodGet, server.URL+"/v1/"+route, "")
	if status != http.StatusOK {
		p.t.Fatalf("GET %s answered %d: %s", route, status, body)
	}
	return body
}

// field returns a text field of the object at a route.
func (p programs) field(route, name string) string {
	p.t.Helper()
	var object map[string]any
	p.check(json.Unmarshal([]byte(p.answer(route)), &object))
	text, _ := object[name].(string)
	return text
}

// ids returns the ids of the list at a route.
func (p programs) ids(route string) (ids []string) {
	p.t.Helper()
	var list []struct{ ID string }
	p.check(json.Unmarshal([]byte(p.answer(route)), &list))
	for _, item := range list {
		ids = append(ids, item.ID)
	}
	return ids
}

func (p programs) awaitField(route, name, want string) {
	p.t.Helper()
	p.eventually(fmt.Sprintf("the %s of %s to be %s", name, route, want), func() bool { return p.field(route, name) == want })
}

// fetchFile fetches a run's work as a new branch of the sample repo, and returns a file of it.
func (p programs) fetchFile(runID, branch, file string) string {
	p.t.Helper()
	p.cli("fetch", runID, "-b", branch)
	return p.git(p.repo, "show", branch+":"+file)
}

// lostValues lists where the JSON value after differs from before, apart from fields that only after has.
func lostValues(path string, before, after any) (lost []string) {
	switch before := before.(type) {
	case map[string]any:
		if after, ok := after.(map[string]any); ok {
			for name, value := range before {
				lost = append(lost, lostValues(path+"."+name, value, after[name])...)
			}
			return lost
		}
	case []any:
		if after, ok := after.([]any); ok && len(after) == len(before) {
			for i := range before {
				lost = append(lost, lostValues(fmt.Sprintf("%s[%d]", path, i), before[i], after[i])...)
			}
			return lost
		}
	}
	if reflect.DeepEqual(before, after) {
		return nil
	}
	return []string{fmt.Sprintf("%s was %v, and is %v", path, before, after)}
}
