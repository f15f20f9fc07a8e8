package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/automation"
	"github.com/dispatch/dispatch/internal/core/policy"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/testing/testenv"
)

func TestARewriteKeepsTheFieldsOfANewerHost(t *testing.T) {
	ctx := t.Context()
	for name, s := range map[string]*Store{
		"sqlite":   must(OpenSQLite(ctx, filepath.Join(t.TempDir(), "dispatch.db"))),
		"postgres": must(OpenPostgres(ctx, testenv.Postgres(t).NewDatabase(t))),
	} {
		t.Run(name, func(t *testing.T) {
			defer s.Close()
			f := fixture{Store: s, t: t, ctx: ctx}
			workspace := must(s.Workspace(ctx, DefaultWorkspace))
			f.space = run.Space{ID: uuid.NewString(), WorkspaceID: workspace.ID, Name: "space", Repos: []run.Source{{Location: "/app"}}}
			message := run.Message{ID: uuid.NewString(), Text: "hello"}
			f.write(func(tx *Tx) error {
				return errors.Join(tx.AddSpace(ctx, f.space), tx.AddMessage(ctx, &f.space, message))
			})
			r := must(s.Run(ctx, f.addRun(uuid.NewString())))
			putAll := func(tx *Tx) error {
				return errors.Join(
					tx.PutWorkspace(ctx, workspace),
					tx.PutAgent(ctx, team.Agent{ID: workspace.DefaultAgentID, WorkspaceID: workspace.ID, Name: "Dev"}),
					tx.PutSpace(ctx, must(tx.LockSpace(ctx, f.space.ID))),
					tx.PutMessage(ctx, message),
					tx.PutSession(ctx, f.space.ID, "agent", run.Session{}),
					tx.PutRun(ctx, r),
					tx.PutPrompt(ctx, r.ID, run.Prompt{}),
					tx.PutCall(ctx, r, run.ModelCall{ID: "call"}),
					tx.PutMember(ctx, team.Member{ID: "bob", Name: "bob"}, "token"),
					tx.PutApproval(ctx, r.ID, run.Approval{ID: "approval", RunID: r.ID}),
					tx.ReplaceRules(ctx, workspace.ID, []policy.Rule{{Prefix: "make"}}),
					tx.PutHost(ctx, run.Host{Name: "host"}),
					Tickets.Put(ctx, tx, automation.Ticket{ID: "ticket"}))
			}
			f.write(putAll)
			tables := strings.Fields("workspaces agents spaces messages sessions runs prompts model_calls members approvals rules hosts tickets")
			for _, table := range tables {
				must(s.writer.ExecContext(ctx, `UPDATE `+table+` SET doc = replace('{"future":1,' || substr(doc, 2), ',}', '}')`))
			}
			must(s.writer.ExecContext(ctx, `UPDATE spaces SET doc = replace(doc, '"location"', '"nested":2,"location"')`))

			f.write(putAll)

			for _, table := range tables {
				var doc string
				equal(f, s.writer.QueryRowContext(ctx, `SELECT doc FROM `+table).Scan(&doc), nil)
				if !strings.Contains(doc, `"future":1`) || (table == "spaces" && !strings.Contains(doc, `"nested":2`)) {
					t.Errorf("a row of %s is now %s", table, doc)
				}
			}
		})
	}
}

// This holds the tables that the test above does not know yet.
func TestEveryRewriteOfADocKeepsUnknownFields(t *testing.T) {
	rewrites := regexp.MustCompile(`[ ,]doc = (\$|excluded)`)
	for _, file := range must(fs.Glob(os.DirFS("."), "*.go")) {
		if strings.HasSuffix(file, "_test.go") { // tests write docs as an older version would
			continue
		}
		for function := range strings.SplitSeq(string(must(os.ReadFile(file))), "\nfunc ") {
			if rewrites.MatchString(function) && !strings.Contains(function, "jsonOver(") {
				head, _, _ := strings.Cut(function, "\n")
				t.Errorf("%s: %s replaces a doc without jsonOver", file, head)
			}
		}
	}
}

func BenchmarkUpdateRun(b *testing.B) {
	ctx := b.Context()
	s := must(OpenSQLite(ctx, filepath.Join(b.TempDir(), "dispatch.db")))
	defer s.Close()
	space := run.Space{ID: uuid.NewString(), WorkspaceID: must(s.Workspace(ctx, DefaultWorkspace)).ID, Name: "space"}
	r := run.Run{Log: run.Log{ID: uuid.NewString(), SpaceID: space.ID, Task: strings.Repeat("task ", 200), Verdict: run.Verdict{Status: run.Pending}}}
	// One transaction, so that the sync does not hide the rest.
	err := s.Write(ctx, func(tx *Tx) error {
		if err := errors.Join(tx.AddSpace(ctx, space), tx.AddRun(ctx, r)); err != nil {
			return err
		}
		for b.Loop() {
			must(tx.UpdateRun(ctx, r.ID, func(r *run.Run) { r.Waits++ }))
		}
		return nil
	})
	if err != nil {
		b.Fatal(err)
	}
}
