package worktree

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/atomicfile"
	"github.com/dispatch/dispatch/internal/platform/git"
	"github.com/dispatch/dispatch/internal/worktree/mirror"
	"github.com/dispatch/dispatch/internal/worktree/snapshot"
	"github.com/dispatch/dispatch/internal/worktree/source"
)

const (
	// workFolder, in a space's folder, holds its trees. An agent can change what is in it, but not the folder above it.
	workFolder = "work"
	// manifestFile, in a space's folder, describes the trees as they were built.
	manifestFile = "space.json"
)

// manifest describes the repos of a space. The one in the space's folder says how they were built. Each save writes another,
// which says how a run left them.
type manifest struct {
	Space string `json:"space"`
	Run   string `json:"run,omitempty"`
	// Repos lists the trees and their submodules. A submodule always comes after its parent.
	Repos []repo `json:"repos"`
	// Absorbed holds the report of each Absorb that has been applied to the trees. The key is its sorted run ids.
	Absorbed map[string]string `json:"absorbed,omitempty"`

	// LastSync is the last sync that moved a base. Unfinished has its updates for as long as the trees have yet to get them.
	LastSync   *run.Sync    `json:"lastSync,omitempty"`
	Unfinished []treeUpdate `json:"unfinished,omitempty"`
	// newer is the JSON that this manifest was read from, if that has fields which only a newer version knows.
	newer []byte
}

// content returns the manifest as JSON, without the run's id. So it is the same for two saves of unchanged trees.
func (mf manifest) content() []byte {
	mf.Run = ""
	// A manifest holds only plain values, so this cannot fail.
	data, _ := json.Marshal(mf)
	return data
}

func (mf manifest) digest() string { return fmt.Sprintf("%x", sha256.Sum256(mf.content())) }

// repo is the manifest's record of one git repo: a tree, or a submodule in a tree.
type repo struct {
	// Work is what the user can fetch. Work.Name is the repo's path from the work folder.
	Work run.Work `json:"work"`
	// Parent is the name of the repo of which this is a submodule.
	Parent string    `json:"parent,omitempty"`
	Mirror mirror.ID `json:"mirror"`
	// View is the part of the mirror's history that the tree may read. A tree that was made by format 1 has none, and can
	// read the whole mirror until its next run.
	View mirror.View `json:"view,omitempty"`
	// Branch is the source's branch that the space started on, or was last synced with.
	Branch string `json:"branch,omitempty"`
	// State is the repo exactly as the last save found it, from which the tree can be rebuilt.
	State snapshot.Snapshot `json:"state"`
	// Published holds the last commit that the user could fetch, for the work's head and for each other branch. Later saves
	// must descend from these: see publish.
	Published map[string]string `json:"published,omitempty"`
	// Origin is the source's default branch when the tree was first made.
	Origin source.Tip `json:"origin,omitzero"`
	// Edition is a random value that changes with each Refresh. It is part of the store's name, so that the refreshed repo
	// gets a new store.
	Edition string `json:"edition,omitempty"`
	// Seal is a digest of the repo's .git folder as it was first made. While it matches, a save can skip git.
	Seal string `json:"seal,omitempty"`
	// Carry and Setup are the folders to copy and the command to run each time that the tree is built. SetupDue is true
	// until that command has succeeded.
	Carry    []string `json:"carry,omitempty"`
	Setup    string   `json:"setup,omitempty"`
	SetupDue bool     `json:"setupDue,omitempty"`
	// Prepared has the digests, by path, of the files that Setup made or changed.
	Prepared map[string]string `json:"prepared,omitempty"`
	// Pull is set for a pull request's tree. Overrides has the settings for agents that came with a checkout's uncommitted changes.
	Pull      bool             `json:"pull,omitempty"`
	Overrides mirror.Overrides `json:"overrides,omitempty"`
	// Git holds what is needed to return the work as the user's own git would have committed it.
	Git userGit `json:"git,omitzero"`
}

// ownTips lists the commits and tags from which all of the repo's objects beyond its base are reachable.
func (r repo) ownTips() []string {
	tips := slices.Concat(r.State.Tips(), r.fetchedTips(), slices.Collect(maps.Values(r.Published)), []string{r.Work.DiffBase})
	slices.Sort(tips)
	return slices.DeleteFunc(slices.Compact(tips), func(id string) bool { return id == "" || id == r.Work.Base })
}

// fetchedTips lists the commits and tags that `dispatch fetch` gives the user. Some entries may be empty.
func (r repo) fetchedTips() []string {
	return slices.Concat([]string{r.Work.Head, r.Git.LFS}, r.Work.OtherHeads, slices.Sorted(maps.Values(r.Work.Tags)))
}

var validID = regexp.MustCompile(`^\w[\w.:@-]{0,199}$`)

// checkID rejects the id of a space or run that would not be safe as a file's name.
func checkID(id string) error {
	if !validID.MatchString(id) {
		return run.Invalidf("%q is not an id: use up to 200 letters, digits and dashes", id)
	}
	return nil
}

func (m *Manager) root(spaceID string) string { return filepath.Join(m.dir, "spaces", spaceID) }

// savedDir holds a space's stores and its latest manifest.
func (m *Manager) savedDir(spaceID string) string {
	return filepath.Join(m.dir, "saved", "spaces", spaceID)
}

// latestFile is the manifest of a space's latest save.
func (m *Manager) latestFile(spaceID string) string {
	return filepath.Join(m.savedDir(spaceID), "latest.json")
}

// runFile is the manifest of a run's save.
func (m *Manager) runFile(runID string) string {
	return filepath.Join(m.dir, "saved", "runs", runID+".json")
}

// storeDir is the bare repo that holds one space's saved work on one repo.
func (m *Manager) storeDir(spaceID string, r repo) string {
	sum := sha256.Sum256([]byte(r.Work.Name + r.Edition))
	return filepath.Join(m.savedDir(spaceID), fmt.Sprintf("%x.git", sum[:8]))
}

func (m *Manager) store(spaceID string, r repo) git.Git { return git.Bare(m.storeDir(spaceID, r)) }

// currentManifest returns the manifest of a space's latest save or, if it has none, the one with which it was built.
func (m *Manager) currentManifest(spaceID string) (mf manifest, found bool, err error) {
	built, isBuilt, builtErr := readManifest(filepath.Join(m.root(spaceID), manifestFile))
	mf, found, err = readManifest(m.latestFile(spaceID))
	neverSaved := err == nil && !found
	if neverSaved {
		return built, isBuilt, builtErr
	}
	if isBuilt {
		// These fields describe the space's folder, which may have been rebuilt since the save.
		mf.Absorbed = built.Absorbed
		for i := range min(len(mf.Repos), len(built.Repos)) {
			mf.Repos[i].SetupDue = built.Repos[i].SetupDue
			mf.Repos[i].Prepared = built.Repos[i].Prepared
			mf.Repos[i].View = built.Repos[i].View
			mf.Repos[i].Git.Warning = built.Repos[i].Git.Warning
		}
	}
	return mf, found, err
}

// Spaces lists the ids of the spaces that have a folder.
func (m *Manager) Spaces() (list []string, err error) {
	entries, err := os.ReadDir(m.root(""))
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return list, err
}

func readManifest(path string) (mf manifest, found bool, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return mf, false, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &mf)
	}
	if err != nil {
		return mf, false, fmt.Errorf("read %s: %w", path, err)
	}
	return mf, true, nil
}

// writeManifest replaces a manifest atomically: an interruption leaves either the old file or the new one.
func writeManifest(path string, mf manifest) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(mf)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), atomicfile.Options{Perm: 0o666, Sync: true})
}

// savedRun returns the manifest of a run's save, or a *run.InvalidError if this host has none.
func (m *Manager) savedRun(runID string) (manifest, error) {
	if err := checkID(runID); err != nil {
		return manifest{}, err
	}
	mf, found, err := readManifest(m.runFile(runID))
	if !found && err == nil {
		err = run.Invalidf("run %s has no saved work here: wait for it to end, or ask the host that ran it", runID)
	}
	return mf, err
}
