package cgroup

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

// fakeHost is a plain folder that stands for the cgroup tree, so that no test touches the machine's own.
type fakeHost struct {
	*testing.T
	System
}

func newFakeHost(t *testing.T, own string, files map[string]string) fakeHost {
	h := fakeHost{t, System{Mount: t.TempDir(), Membership: filepath.Join(t.TempDir(), "cgroup")}}
	h.moveTo(own)
	for name, text := range files {
		h.put(name, text)
	}
	return h
}

func (h fakeHost) moveTo(group string) {
	if err := os.WriteFile(h.Membership, []byte("0::"+group+"\n"), 0o600); err != nil {
		h.Fatal(err)
	}
}

func (h fakeHost) put(name, text string) {
	path := filepath.Join(h.Mount, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		h.Fatal(err)
	}
}

func (h fakeHost) want(name, text string) {
	h.Helper()
	if got, err := os.ReadFile(filepath.Join(h.Mount, name)); err != nil || string(got) != text {
		h.Errorf("%s has %q, %v; want %q", name, got, err, text)
	}
}

func (h fakeHost) listing() string {
	var all []string
	err := filepath.WalkDir(h.Mount, func(path string, _ fs.DirEntry, err error) error {
		all = append(all, path)
		return err
	})
	if err != nil {
		h.Fatal(err)
	}
	return strings.Join(all, "\n")
}

const controllers = "cpu memory pids\n"

var total = run.ResourceLimits{Memory: run.GiB, Processes: 800}

func (h fakeHost) wantOpened(top string) {
	h.Helper()
	runs, err := h.Open(h.Context(), total)
	if err != nil || runs != filepath.Join(h.Mount, top, "runs") {
		h.Fatalf("got %q, %v", runs, err)
	}
	h.want(top+"/cgroup.subtree_control", "+memory +pids")
	h.want(top+"/runs/cgroup.subtree_control", "+memory +pids")
	h.want(top+"/runs/memory.max", "1224736768")
	h.want(top+"/runs/pids.max", "932")
}

func TestOurUnit(t *testing.T) {
	const unit = "system.slice/dispatchd.service"
	h := newFakeHost(t, "/"+unit+"/dispatch-server", map[string]string{"cgroup.controllers": controllers, unit + "/cgroup.controllers": controllers})
	h.wantOpened(unit)
}

func TestAContainer(t *testing.T) {
	h := newFakeHost(t, "/", map[string]string{"cgroup.controllers": controllers, "memory.max": "max", "cgroup.procs": "1\n"})
	h.wantOpened("")
	h.want("dispatch-server/cgroup.procs", "1")
	h.want("memory.max", "max")
}

func TestSystemdsUserManager(t *testing.T) {
	h := newFakeHost(t, "/user.slice/session-1.scope", map[string]string{"cgroup.controllers": controllers})
	var scope string
	h.StartScope = func(_ context.Context, unit string) error {
		scope = "user.slice/app.slice/" + unit
		h.put(scope+"/cgroup.controllers", controllers)
		h.put(scope+"/cgroup.procs", "42\n")
		h.moveTo("/" + scope)
		return nil
	}
	if _, err := h.Open(t.Context(), total); err != nil {
		t.Fatal(err)
	}
	h.want(scope+"/dispatch-server/cgroup.procs", "42")
	h.want(scope+"/runs/pids.max", "932")
}

func TestNothingChangesWithoutADelegation(t *testing.T) {
	v2 := map[string]string{"cgroup.controllers": controllers}
	for name, h := range map[string]fakeHost{
		"cgroups v1":           newFakeHost(t, "/", map[string]string{"unified/cgroup.controllers": ""}),
		"the host's root":      newFakeHost(t, "/", v2),
		"a login session":      newFakeHost(t, "/user.slice/session-1.scope", v2),
		"another's service":    newFakeHost(t, "/system.slice/other.service", v2),
		"no memory controller": newFakeHost(t, "/a/dispatch-server", map[string]string{"cgroup.controllers": controllers, "a/cgroup.controllers": "pids"}),
	} {
		before := h.listing()
		if _, err := h.Open(t.Context(), total); !errors.Is(err, ErrNotDelegated) || h.listing() != before {
			t.Errorf("%s: got %v, and the tree\n%s", name, err, h.listing())
		}
	}
}

func TestARunsGroup(t *testing.T) {
	h := newFakeHost(t, "/", nil)
	group, err := Create(h.Mount, "one", run.ResourceLimits{Memory: 128 * run.MiB})
	if err != nil {
		t.Fatal(err)
	}
	h.want("one/memory.max", "167772160")
	h.want("one/pids.max", "max")
	h.put("one/memory.events", "low 0\nmax 7\noom 3\noom_kill 2\n")
	h.put("one/pids.events", "max 5\n")
	if got := group.Events(); got != (Events{OOMKills: 2, RefusedForks: 5}) {
		t.Errorf("got %+v", got)
	}
}
