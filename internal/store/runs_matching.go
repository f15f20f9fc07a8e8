package store

import (
	"context"
	"fmt"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
)

// runsPerPage is how many runs matchingRuns reads at a time.
const runsPerPage = 500

// matchingRuns is Runs for a filter with words that no column holds, such as "check failed". It reads the runs that
// the columns select, a page at a time, until it has found enough.
func (r Reader) matchingRuns(ctx context.Context, filter RunFilter) ([]run.Run, error) {
	var found []run.Run
	// A page starts at the time of the last run that was read, after those of that time that were read already.
	var lastTime int64
	var readAtLastTime int
	for {
		w := filter.where()
		w.addAnyClue(filter.Words.Clues())
		w.addIf(readAtLastTime > 0, "created_at <= ?", lastTime)
		query := fmt.Sprintf(`SELECT doc FROM runs %s ORDER BY created_at DESC, attempt DESC, id LIMIT %d OFFSET %d`, w, runsPerPage, readAtLastTime)
		page, err := queryDocs[run.Run](ctx, r, "list the runs", query, w.args...)
		if err != nil {
			return nil, err
		}
		for _, candidate := range page {
			if filter.Words.Matches(candidate.Log) {
				found = append(found, candidate)
			}
			if len(found) == filter.Limit {
				return found, nil
			}
			if createdAt := candidate.CreatedAt.UnixMicro(); createdAt != lastTime {
				lastTime = createdAt
				readAtLastTime = 0
			}
			readAtLastTime++
		}
		if len(page) < runsPerPage {
			return found, nil
		}
	}
}

// addAnyClue adds the condition that a run fits one of the clues. Searching a run's JSON takes a small part of the time that decoding it does.
func (w *where) addAnyClue(clues []run.StatusClue) {
	var alternatives []string
	for _, clue := range clues {
		// No clue has a backslash, and a wildcard in one would only let more runs through.
		w.args = append(w.args, "%"+clue.Text+"%")
		condition := fmt.Sprintf("doc LIKE $%d", len(w.args))
		if clue.Status != "" {
			w.args = append(w.args, clue.Status)
			condition = fmt.Sprintf("status = $%d AND %s", len(w.args), condition)
		}
		alternatives = append(alternatives, condition)
	}
	w.conditions = append(w.conditions, "("+strings.Join(alternatives, " OR ")+")")
}
