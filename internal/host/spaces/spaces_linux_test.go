package spaces_test

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
	"github.com/dispatch/dispatch/internal/testing/hosttest"
	"github.com/dispatch/dispatch/internal/worktree"
)

// In these tests no agent runs. The test writes to the worktree in its place.

func write(rig *hosttest.Rig, r run.Run, name, content string) {
	rig.Must(os.WriteFile(rig.File(r, name), []byte(content), 0o600))
}

// finishedRun returns a closed run whose saved work adds the file "notes".
func finishedRun(t *testing.T, rig *hosttest.Rig) run.Run {
	t.Helper()
	r := rig.Provision()
	write(rig, r, "notes", "the agent's line\n")
	rig.Must(rig.Spaces.Save(t.Context(), r))
	return rig.Finalize(r.ID)
}

func spaceOf(t *testing.T, rig *hosttest.Rig, r run.Run) run.Space {
	t.Helper()
	space, err := rig.DB.Space(t.Context(), r.SpaceID)
	rig.Must(err)
	return space
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Errorf("%s (-want +got):\n%s", path, diff)
	}
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if _, refused := errors.AsType[*run.InvalidError](err); !refused {
		t.Fatalf("got %v, want a refusal", err)
	}
	wantText(t, "the refusal", err.Error(), words)
}

// breakSaving makes every save fail until repair is called, by putting a file in place of the folder that saves are listed in.
func breakSaving(rig *hosttest.Rig) (repair func()) {
	dir := rig.Host.Dir.Path("saved/runs")
	rig.Must(os.Rename(dir, dir+".aside"))
	rig.Must(os.WriteFile(dir, nil, 0o600))
	return func() {
		rig.Must(os.Remove(dir))
		rig.Must(os.Rename(dir+".aside", dir))
	}
}

func TestADroppedWorktreeIsRebuiltFromSavedWork(t *testing.T) {
	rig := hosttest.New(t)
	first := finishedRun(t, rig)
	rig.Must(rig.Trees.Remove(first.SpaceID))

	wantFile(t, rig.File(rig.Provision(), "notes"), "the agent's line\n")
}

func TestALiveRunHasADiffButNoBundle(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision()
	write(rig, r, "README", "not saved yet\n")

	wantText(t, "the diff", rig.Diff(r), "+not saved yet")
	wantRefusal(t, rig.Spaces.Bundle(t.Context(), r, "app", false, io.Discard), "its work is saved when it ends")
}

func TestAFailedSaveIsRecordedAndCanBeRepeated(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision()
	write(rig, r, "notes", "worth keeping\n")
	repair := breakSaving(rig)

	rig.Must(rig.Spaces.Save(t.Context(), r))
	r = rig.Finalize(r.ID)
	wantText(t, "the run's SaveError", r.SaveError, "not a directory")
	wantRefusal(t, rig.Spaces.Diff(t.Context(), r, run.Owner, worktree.DiffOptions{}, io.Discard), "it is still in the space work")

	repair()
	rig.Must(rig.Spaces.Save(t.Context(), r))
	wantText(t, "the diff", rig.Diff(rig.Run(r.ID)), "+worth keeping")
}

func TestASaveThatFoundTheDiskFullIsRetried(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision()
	write(rig, r, "notes", "worth keeping\n")
	r = rig.Finalize(r.ID)
	// This is how an earlier server leaves a run whose save found no room.
	r.SaveError = "write pack: no space left on device"
	rig.Must(rig.DB.Write(t.Context(), func(tx *store.Tx) error { return tx.PutRun(t.Context(), r) }))

	ctx, stop := context.WithCancel(t.Context())
	var retrying sync.WaitGroup
	retrying.Go(func() { rig.Spaces.RetryFailedSaves(ctx) })
	defer retrying.Wait()
	defer stop()
	rig.Eventually("the work is saved", func() bool { return rig.Run(r.ID).SaveError == "" })
	wantText(t, "the diff", rig.Diff(rig.Run(r.ID)), "+worth keeping")
}

func TestAChangeBetweenRunsBecomesOneEditOfTheLastRun(t *testing.T) {
	rig := hosttest.New(t)
	r := finishedRun(t, rig)
	rig.Must(rig.Spaces.Checkpoint(t.Context(), r.SpaceID))
	if edits := rig.Run(r.ID).Edits; len(edits) != 0 {
		t.Fatalf("an unchanged space got the edits %+v", edits)
	}

	write(rig, r, "README", "a person's line\n")
	rig.Must(rig.Spaces.Checkpoint(t.Context(), r.SpaceID))
	rig.Must(rig.Spaces.Checkpoint(t.Context(), r.SpaceID))
	edited := rig.Run(r.ID)
	if len(edited.Edits) != 1 {
		t.Fatalf("the run has the edits %+v, want one", edited.Edits)
	}
	if diff := cmp.Diff(r.Repos, edited.Repos); diff != "" {
		t.Errorf("the edit changed the run's own work (-before +after):\n%s", diff)
	}
	wantText(t, "the diff with the edit", rig.Diff(edited.Latest()), "+a person's line")
}

func TestATakeOverReportsOnlyWhatThePersonChanged(t *testing.T) {
	rig := hosttest.New(t)
	r := finishedRun(t, rig)
	space, err := rig.Runs.TakeOver(t.Context(), r.SpaceID, "ada")
	rig.Must(err)
	rig.Must(rig.Spaces.MarkTakeOver(t.Context(), space, run.Owner))
	space = spaceOf(t, rig, r)
	if report := rig.Spaces.TakeOverReport(t.Context(), space); report != "" {
		t.Errorf("with nothing changed, the report is %q", report)
	}

	shell, release, err := rig.Spaces.Shell(t.Context(), space, "", run.GitIdentity{}, "")
	rig.Must(err)
	defer release()
	shell.Stdin = strings.NewReader("echo changed > README\n")
	rig.Must(shell.Run())
	report := rig.Spaces.TakeOverReport(t.Context(), space)
	wantText(t, "the report", report, "README")
	if strings.Contains(report, "notes") {
		t.Errorf("the report lists the agent's file:\n%s", report)
	}
}

func TestASetupCommandRunsInTheNewWorktree(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision(run.Source{Location: rig.Repo, Setup: "cp README prepared"})

	wantFile(t, rig.File(r, "prepared"), "hello\n")
}

func TestAFailedSetupCommandIsQuoted(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Place(run.Source{Location: rig.Repo, Setup: "echo no such package >&2; exit 3"})

	_, _, err := rig.Spaces.Build(t.Context(), spaceOf(t, rig, r), r)
	if err == nil {
		t.Fatal("the space was built")
	}
	wantText(t, "the error", err.Error(), "it exited with status 3: no such package")
}

func TestASpaceWithAnOpenRunIsNotDeleted(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision()

	wantRefusal(t, rig.Spaces.Delete(t.Context(), r.SpaceID, true), run.ShortID(r.ID))
	wantFile(t, rig.File(r, "README"), "hello\n")
}

func TestAPurgeSparesLeftOutFilesUnlessForced(t *testing.T) {
	rig := hosttest.New(t)
	r := rig.Provision()
	write(rig, r, ".env", "SECRET=1\n")
	rig.Must(rig.Spaces.Save(t.Context(), r))
	r = rig.Finalize(r.ID)

	_, err := rig.Spaces.SaveAndDelete(t.Context(), spaceOf(t, rig, r), false, true)
	wantRefusal(t, err, ".env")
	wantFile(t, rig.File(r, ".env"), "SECRET=1\n")
	_, err = rig.Spaces.SaveAndDelete(t.Context(), spaceOf(t, rig, r), true, true)
	rig.Must(err)
}

func TestDeleteKeepsSavedWorkUntilItIsPurged(t *testing.T) {
	rig := hosttest.New(t)
	r := finishedRun(t, rig)

	rig.Must(rig.Spaces.Delete(t.Context(), r.SpaceID, false))
	if _, built := rig.Trees.Lookup(r.SpaceID); built {
		t.Error("the deleted space still has its worktree")
	}
	wantText(t, "the diff", rig.Diff(r), "+the agent's line")

	rig.Must(rig.Spaces.Delete(t.Context(), r.SpaceID, true))
	withSavedWork, err := rig.Trees.SavedSpaces()
	rig.Must(err)
	if len(withSavedWork) != 0 {
		t.Errorf("after the purge there is still saved work of %v", withSavedWork)
	}
}
