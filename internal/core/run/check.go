package run

import (
	"maps"
	"strings"
)

const (
	// MaxCheckFixes is how often a failed check is sent back to the agent.
	MaxCheckFixes = 3
	// MaxCheckBytes bounds the command of a check.
	MaxCheckBytes = 8 << 10
)

const (
	// CodeCheck is the code of the debug events about a run's check.
	CodeCheck = "check"
	// CodeCheckFailed means that a run did not deliver because its check failed.
	CodeCheckFailed = "checkFailed"
	// CodeGaveUp means that a run did not deliver because its agent gave up.
	CodeGaveUp = "gaveUp"
)

// CheckResult is what the server found when it ran a run's check.
type CheckResult struct {
	Command string `json:"command"`
	Passed  bool   `json:"passed"`
	// Commits has the saved commit that was checked in each repo, by the repo's name.
	Commits map[string]string `json:"commits,omitempty"`
	// Reason says how a check failed, as in "exit status 1". Output is the end of what it printed.
	Reason string `json:"reason,omitempty"`
	Output string `json:"output,omitempty"`
	// NotRun is set if the command could not even be started, which is nothing that the agent can mend.
	NotRun bool `json:"notRun,omitempty"`
}

// Heads returns the head of each repo's work, by the repo's name.
func Heads(work []Work) map[string]string {
	heads := map[string]string{}
	for _, repo := range work {
		heads[repo.Name] = repo.Head
	}
	return heads
}

// Covers reports whether the result is that of a command on exactly this work. A nil result covers nothing.
func (c *CheckResult) Covers(command string, work []Work) bool {
	return c != nil && c.Command == command && maps.Equal(c.Commits, Heads(work))
}

// String says in a sentence how the check ended.
func (c *CheckResult) String() string {
	subject := "The check `" + Headline(c.Command, 200) + "`"
	switch {
	case c.Passed:
		return subject + " passed."
	case c.NotRun:
		return subject + " could not be run: " + c.Reason + "."
	}
	return subject + " failed (" + c.Reason + ")."
}

// Report is String, followed by the last lines of a failed check's output.
func (c *CheckResult) Report(maxLines int) string {
	if c.Passed || c.Output == "" {
		return c.String()
	}
	lines := strings.Split(c.Output, "\n")
	return c.String() + " Its output ends:\n" + strings.Join(lines[max(0, len(lines)-maxLines):], "\n")
}

// CheckCommand returns the check that the run's work must pass, or "". A run that cannot change the work has none.
func (r Run) CheckCommand() string {
	switch {
	case r.ReadOnly() || r.Aside() || r.Terms.Playback != nil || r.Terms.NoCheck:
		return ""
	case r.Terms.Check != "":
		return r.Terms.Check
	}
	return r.RepoCheck
}

// Verification returns "verified" or "unverified" for a run that delivered changes, and otherwise "".
func (l Log) Verification() string {
	switch {
	case !l.Delivered:
		return ""
	case l.Check != nil && l.Check.Passed:
		return "verified"
	case l.Mode.Profile().ReadOnly || l.Compaction || l.SpawnedBy != "" || l.ReplayOf != "":
		return ""
	}
	return "unverified"
}

// validateCheck checks the fields of a request that choose its check.
func (r Request) validateCheck() error {
	switch {
	case r.Check == "":
		return nil
	case r.NoCheck:
		return Invalidf("the request both gives a check and asks for none: leave one of them out")
	case strings.TrimSpace(r.Check) == "" || strings.ContainsRune(r.Check, 0):
		return Invalidf("the check is no command: give one such as 'make test', or leave it out")
	case len(r.Check) > MaxCheckBytes:
		return Invalidf("the check is over the limit of %d KiB: put it in a script in the repo", MaxCheckBytes>>10)
	}
	return nil
}
