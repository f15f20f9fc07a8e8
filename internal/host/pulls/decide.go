package pulls

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/forge"
)

const (
	// checkGrace is how long CI is given to report anything on a new commit, before the repo is taken to have none.
	checkGrace = time.Minute
	// checkPatience is how long a failed check waits for the others, so that one round can deal with them all.
	checkPatience = 20 * time.Minute
	// pendingLimit is how long a check may be pending before people are told. It may lack a runner, or wait for their consent.
	pendingLimit = 6 * time.Hour
)

// sight is what one look at the forge found.
type sight struct {
	pull   forge.PullRequest
	checks []forge.Check
	// baseHead is the base branch's commit. It is read only if there is a conflict.
	baseHead string
	// feedback is what people with write access have said that no round has dealt with.
	feedback feedback
	// verdicts has the latest approval or request for changes of each of those people.
	verdicts []forge.Review
}

// cause is a reason to wake the agent.
type cause int

const (
	noCause cause = iota
	forFeedback
	forConflict
	forFailedCheck
	// forCollision is work that conflicts with people's pushes, and forResume a round that failed and is to be finished.
	forCollision
	forResume
)

// decision is what a pull request's workflow does next: wake the agent, merge, or else wait with a status.
type decision struct {
	wake  cause
	merge bool

	status pull.Status
	reason string
	// public says that the reason may be posted on the forge.
	public bool
}

func conflictKey(s sight) string { return "conflict " + s.pull.HeadCommit + " " + s.baseHead }
func failureKey(s sight) string  { return "checks " + s.pull.HeadCommit }

func stuck(format string, args ...any) decision {
	return decision{status: pull.Stuck, reason: fmt.Sprintf(format, args...), public: true}
}

// decide says what follows for a pull request whose agent is not at work. unfinished is why the work of its last round
// has not reached the forge, if it has not.
func decide(p pull.Record, s sight, unfinished string, now time.Time) decision {
	d := decideWithoutLimits(p, s, unfinished, now.Sub(p.ChangedAt))
	switch {
	case d.wake == noCause:
		return d
	case p.Rounds >= p.MaxRounds:
		return stuck("More work is needed, but it has had all %d of its rounds. Resume it with more.", p.MaxRounds)
	case p.Ceiling().Exceeded(p.SpentMicros) != nil:
		return stuck("More work is needed, but its budget of %s is spent. Resume it with a larger one.", run.Dollars(p.Ceiling().AllowanceMicros))
	}
	return d
}

func decideWithoutLimits(p pull.Record, s sight, unfinished string, age time.Duration) decision {
	isNew := func(key string) bool { return p.Resumed || !slices.Contains(p.Handled, key) }
	failed, pending := namesOf(s.checks, forge.CheckFailed), namesOf(s.checks, forge.CheckPending)
	// A forge may go on reporting a conflict for a while after the push that resolved it.
	conflictResolved := p.Pushed.Head == s.pull.HeadCommit && p.Pushed.Base == s.baseHead
	conflicts := s.pull.Mergeability == forge.MergeConflict && !conflictResolved
	checksFail := failed != "" && (pending == "" || age > checkPatience)
	// Becoming stuck makes the age start anew, so the reason tells that the limit has been passed.
	overdue := stuck("CI has not ended on %.10s in %.0f hours: see whether it has a runner, or waits for consent.", s.pull.HeadCommit, pendingLimit.Hours())

	switch {
	case s.feedback.text != "":
		return decision{wake: forFeedback}
	case p.Round != nil && p.Round.CollidesWith != "":
		return decision{wake: forCollision}
	case p.Refusal != "":
		return decision{status: pull.Stuck, reason: "It waits for a person: " + p.Refusal}
	case unfinished != "" && p.Resumed:
		return decision{wake: forResume}
	case unfinished != "":
		return stuck("%s", unfinished)
	case p.Number == 0:
		return decision{status: pull.Done, reason: "The agent changed nothing, so there is no pull request."}
	case conflicts && isNew(conflictKey(s)):
		return decision{wake: forConflict}
	case conflicts:
		return stuck("It conflicts with its base branch, and the agent has not resolved that.")
	case checksFail && isNew(failureKey(s)):
		return decision{wake: forFailedCheck}
	case checksFail && pending == "":
		return stuck("CI fails on %.10s (%s), and the agent found nothing to change.", s.pull.HeadCommit, failed)
	case pending != "" && (age > pendingLimit || p.Reason == overdue.reason):
		return overdue
	case pending != "":
		return decision{status: pull.Checking, reason: "It waits for CI: " + pending + "."}
	case len(s.checks) == 0 && p.Status != pull.Ready && age < checkGrace:
		return decision{status: pull.Checking, reason: "It waits for CI to start."}
	}
	if obstacle := mergeObstacle(p, s); obstacle != "" {
		return decision{status: pull.Ready, reason: obstacle}
	}
	if s.pull.Mergeability != forge.MergeClean {
		return decision{status: pull.Checking, reason: "It waits for the forge to find out whether it can be merged."}
	}
	return decision{merge: true}
}

// mergeObstacle says why a pull request on which nothing fails is not merged now, or returns "".
func mergeObstacle(p pull.Record, s sight) string {
	approved := false
	for _, review := range s.verdicts {
		if review.Verdict == forge.ChangesRequested {
			return "It waits for " + review.Author + ", who asked for changes, to review it again."
		}
		approved = approved || review.Commit == s.pull.HeadCommit
	}
	switch {
	case s.pull.Draft:
		return "It is a draft, and waits for a person to mark it as ready."
	case !approved:
		return fmt.Sprintf("It waits for a review of %.10s.", s.pull.HeadCommit)
	case p.Merge == "":
		return "It is approved, and waits for a person to merge it."
	case len(s.checks) == 0:
		return "It is approved, but no CI check has passed on it, so a person must merge it."
	}
	return ""
}

// namesOf lists the checks in a state.
func namesOf(checks []forge.Check, state forge.CheckState) string {
	var names []string
	for _, check := range checks {
		if check.State == state {
			names = append(names, cmp.Or(check.Name, "a check"))
		}
	}
	return run.Headline(strings.Join(names, ", "), 200)
}
