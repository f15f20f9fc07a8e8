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
	// workFolder holds a space's trees. It is the most of a space that an agent can rearrange.
	workFolder   = "work"
	manifestFile = "space.json"
)

// manifest describes a space: as it was built, in its folder, and as each run left it, in saved work.
type manifest struct {
	Space string `json:"space"`
	Run   string `json:"run,omitempty"`
	// Repos has each submodule after its parent.
	Repos []repo `json:"repos"`
	// Absorbed has the report of each Absorb that the trees hold, by its runs.
	Absorbed map[string]string `json:"absorbed,omitempty"`

	// newer is the JSON that this was read from, if that has fields which only a newer host knows.
	newer []byte
}

// content leaves out the run, so it is the same for saves between which nothing changed.
func (mf manifest) content() []byte {
	mf.Run = ""
	data, _ := json.Marshal(mf) // it holds only plain values
	return data
}

func (mf manifest) digest() string { return fmt.Sprintf("%x", sha256.Sum256(mf.content())) }

// repo is a tree, or a submodule in one.
type repo struct {
	// Work.Name is the path from the work folder.
	Work run.Work `json:"work"`
	// Parent is the name of the repo of which this is a submodule.
	Parent string    `json:"parent,omitempty"`
	Mirror mirror.ID `json:"mirror"`
	// View is the part of the mirror that the tree can read. A tree of format 1 has none, and reads all of it until its next run.
	View mirror.View `json:"view,omitempty"`
	// Branch is the one that the space started on.
	Branch string            `json:"branch,omitempty"`
	State  snapshot.Snapshot `json:"state"`
	// Published has the last head that could be fetched, of the work and of each other branch. See publish.
	Published map[string]string `json:"published,omitempty"`
	// Origin is the source's default branch when the tree was first made.
	Origin source.Tip `json:"origin,omitzero"`
	// Edition differs after each Refresh, which gives the repo a store of its own.
	Edition string `json:"edition,omitempty"`
	// Seal is the digest of its .git when it was first made.
	Seal string `json:"seal,omitempty"`
	// Carry and Setup are what a tree gets each time that it is built. SetupDue is true until Setup has succeeded.
	Carry    []string `json:"carry,omitempty"`
	Setup    string   `json:"setup,omitempty"`
	SetupDue bool     `json:"setupDue,omitempty"`
	// Prepared has the digests, by path, of the files that Setup made or changed.
	Prepared map[string]string `json:"prepared,omitempty"`
	// Git makes the work come back as the user's git would have committed it.
	Git userGit `json:"git,omitzero"`
}

// ownTips lists the commits and tags that reach all that the repo has beyond its base.
func (r repo) ownTips() []string {
	tips := slices.Concat(r.State.Tips(), r.fetchedTips(), slices.Collect(maps.Values(r.Published)), []string{r.Work.DiffBase})
	slices.Sort(tips)
	return slices.DeleteFunc(slices.Compact(tips), func(id string) bool { return id == "" || id == r.Work.Base })
}

// fetchedTips lists the commits and tags that a fetch brings. Some may be empty.
func (r repo) fetchedTips() []string {
	return slices.Concat([]string{r.Work.Head, r.Git.LFS}, r.Work.OtherHeads, slices.Sorted(maps.Values(r.Work.Tags)))
}

var validID = regexp.MustCompile(`^\w[\w.:@-]{0,199}$`)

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

func (m *Manager) latestFile(spaceID string) string {
	return filepath.Join(m.savedDir(spaceID), "latest.json")
}

func (m *Manager) runFile(runID string) string {
	return filepath.Join(m.dir, "saved", "runs", runID+".json")
}

// storeDir is the bare repo that holds one space's saved work on one repo.
func (m *Manager) storeDir(spaceID string, r repo) string {
	sum := sha256.Sum256([]byte(r.Work.Name + r.Edition))
	return filepath.Join(m.savedDir(spaceID), fmt.Sprintf("%x.git", sum[:8]))
}

func (m *Manager) store(spaceID string, r repo) git.Git { return git.Bare(m.storeDir(spaceID, r)) }

// current returns a space's last save, or else how it was built.
func (m *Manager) current(spaceID string) (mf manifest, found bool, err error) {
	built, exists, unreadable := readManifest(filepath.Join(m.root(spaceID), manifestFile))
	if mf, found, err = readManifest(m.latestFile(spaceID)); !found && err == nil {
		return built, exists, unreadable
	}
	if exists {
		// These describe the folder, which may have been built again since the save.
		mf.Absorbed = built.Absorbed
		for i := range min(len(mf.Repos), len(built.Repos)) {
			mf.Repos[i].SetupDue, mf.Repos[i].Prepared = built.Repos[i].SetupDue, built.Repos[i].Prepared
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

// writeJSON leaves the old file or the new one, whenever it is interrupted.
func writeJSON(path string, mf manifest) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	data, err := json.Marshal(mf)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, append(data, '\n'), atomicfile.Options{Perm: 0o666, Sync: true})
}
