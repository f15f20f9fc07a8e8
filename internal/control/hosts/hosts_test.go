package hosts

import (
	"strings"
	"testing"
	"time"

	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/keyring"
	"github.com/dispatch/dispatch/internal/control/runs"
	"github.com/dispatch/dispatch/internal/core/catalog"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/temporal/contract"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pair is two hosts on one database. The tests give their beats, and play their runners.
type pair struct {
	*testing.T
	db        *store.Store
	near, far *Member
}

func TestTwoHosts(t *testing.T) {
	postgres := testenv.Postgres(t)
	for name, test := range map[string]func(pair){
		"a run says that its host is away":          pair.away,
		"a loss ends runs and waiting subagents":    pair.loss,
		"work that was not shared keeps its space":  pair.unshared,
		"a host that is cut off knows if it counts": pair.cutOff,
		"a host that is gone for good is forgotten": pair.forgotten,
		"an archive is stored once":                 pair.archives,
	} {
		t.Run(name, func(t *testing.T) {
			p := pair{T: t, db: must(store.OpenPostgres(t.Context(), postgres.NewDatabase(t)))}
			t.Cleanup(func() { p.ok(p.db.Close()) })
			p.near, p.far = p.join("near"), p.join("far")
			test(p)
		})
	}
}

func (p pair) ok(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p pair) join(name string) *Member {
	getenv := func(name string) string { return map[string]string{"ANTHROPIC_API_KEY": "key"}[name] }
	service := &runs.Service{DB: p.db, Catalog: must(catalog.Load("", nil)), Keys: must(keyring.New(p.db, getenv, "secret")), Host: name}
	placer := New(service)
	service.Automation, service.Placer = automations.New(service), placer
	m := &Member{Hosts: placer, Capacity: 4, Grace: 25 * time.Second}
	p.ok(m.Join(p.Context()))
	p.ok(m.beat(p.Context(), time.Hour))
	return m
}

func (p pair) drain(name string, draining bool) {
	must(p.near.Hosts.Drain(p.Context(), name, draining))
}

// next adds a run to the space, and returns it with where the near host puts it.
func (p pair) next() (run.Run, contract.Placement) {
	r := must(p.near.Hosts.runs.Accept(p.Context(), run.Request{Prompt: "Work", Space: "s"}, runs.Caller{Name: "ada"}))
	return r, must(p.near.Hosts.runs.Clear(p.Context(), r.ID))
}

// onFar returns a run to which the far host has given its worktrees, and then made a change.
func (p pair) onFar(change func(*run.Run)) run.Run {
	p.drain("near", true)
	defer p.drain("near", false)
	r, hold := p.next()
	return must(p.db.UpdateRun(p.Context(), r.ID, func(r *run.Run) { r.Host = hold.Host; change(r) }))
}

func (p pair) finish(r run.Run) {
	must(p.near.Hosts.runs.Finalize(p.Context(), runs.Closure{RunID: r.ID, Ending: run.Ending{Spoke: true}}))
}

func (p pair) write(change func(*store.Tx) error) { p.ok(p.db.Write(p.Context(), change)) }

func (p pair) farHost() run.Host { return must(p.db.Hosts(p.Context()))[0] }

// loseFar has the near host hear nothing for the grace period, and not a beat less.
func (p pair) loseFar() {
	for p.near.silent = nil; !p.farHost().Lost; {
		p.ok(p.near.beat(p.Context(), time.Hour))
	}
	if silent := p.near.silent["far"].duration; silent != p.near.Grace {
		p.Errorf("the host was given up after %s", silent)
	}
}

func (p pair) away() {
	p.finish(p.onFar(func(r *run.Run) { r.ArchiveID = "shared" }))
	p.ok(p.far.beat(p.Context(), 0))
	r, hold := p.next()
	if hold.Host != "" || !strings.Contains(hold.Reason, "far, which has its space and is away") {
		p.Errorf("the run got %+v", hold)
	}
	p.loseFar()
	if hold = must(p.near.Hosts.runs.Clear(p.Context(), r.ID)); hold.Host != "near" || !must(p.db.Space(p.Context(), r.SpaceID)).Moved {
		p.Errorf("after the loss the run got %+v", hold)
	}
}

func (p pair) loss() {
	ctx := p.Context()
	r := p.onFar(func(r *run.Run) { r.SavedAs, r.ArchiveID = "so far", "last" })
	p.write(func(tx *store.Tx) error { return tx.PutArchive(ctx, r.SpaceID, run.WorkArchive{ID: "last"}, true) })
	waiting := must(p.far.Hosts.runs.Spawn(ctx, r, "key", "Help", false))
	p.loseFar()
	for _, id := range []string{r.ID, waiting.ID} {
		if lost := must(p.db.Run(ctx, id)); !lost.HostLost || lost.Ending.Failure.Family != run.ProcessLost {
			p.Errorf("the run stands at %+v", lost)
		}
	}
	if hold := must(p.far.Hosts.runs.Clear(ctx, waiting.ID)); !hold.Over {
		p.Errorf("the subagent got %+v", hold)
	}
	// Neither a late word of the lost host, nor the next save, takes anything away.
	if must(p.far.Hosts.Reassign(ctx, r)); must(p.db.Space(ctx, r.SpaceID)).Host != "far" {
		p.Error("the lost host gave the space away")
	}
	p.write(func(tx *store.Tx) error { return tx.PutArchive(ctx, r.SpaceID, run.WorkArchive{ID: "next"}, true) })
	must(p.db.Archive(ctx, "last"))
}

func (p pair) unshared() {
	p.finish(p.onFar(func(r *run.Run) { r.ArchiveID, r.Edits = "shared", []run.Edit{{SavedAs: "too large"}} }))
	p.drain("far", true)
	r, hold := p.next()
	if hold.Host != "far" || must(p.far.Hosts.Reassign(p.Context(), r)) {
		p.Errorf("the space left its work behind, for %+v", hold)
	}
}

func (p pair) cutOff() {
	p.ok(p.near.beat(p.Context(), time.Hour))
	if p.near.lastSawPeers.Store(new(p.near.lastSawPeers.Load().Add(-time.Minute))); !p.near.CutOff() {
		p.Error("a host with no beat for a minute goes on taking work from the other")
	}
	if p.loseFar(); p.near.lastSawPeers.Load() != nil {
		p.Error("a host that is alone would stand back for nobody")
	}
}

func (p pair) forgotten() {
	p.loseFar()
	far := p.farHost()
	far.SeenAt = far.SeenAt.Add(-forgetAfter)
	p.write(func(tx *store.Tx) error { return tx.PutHost(p.Context(), far) })
	p.ok(p.near.beat(p.Context(), time.Hour))
	if hosts := must(p.db.Hosts(p.Context())); len(hosts) != 1 {
		p.Errorf("the hosts are %+v", hosts)
	}
}

func (p pair) archives() {
	ctx := p.Context()
	for _, id := range []string{"kept", "passing", "kept", "passing", "later"} {
		_, unknown := p.db.Archive(ctx, "kept")
		p.write(func(tx *store.Tx) error { return tx.PutArchive(ctx, "s", run.WorkArchive{ID: id}, unknown == nil) })
		if latest := must(p.db.LatestArchive(ctx, "s")); latest.ID != id {
			p.Errorf("after %q the latest is %q", id, latest.ID)
		}
	}
	if _, gone := p.db.Archive(ctx, "passing"); gone == nil || must(p.db.Archive(ctx, "kept")).ID != "kept" {
		p.Error("a temporary archive has stayed")
	}
}
