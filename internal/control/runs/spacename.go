package runs

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/store"
)

// maxSlugWords is how many words of its task a space's name has at most.
const maxSlugWords = 4

// addNamedAfter stores a space under a name made of the first words of its task and the start of its id.
// If that name is taken, it uses more of the id.
func addNamedAfter(ctx context.Context, tx *store.Tx, space run.Space, task string) (run.Space, error) {
	for _, suffix := range []string{space.ID[:4], space.ID[:8], space.ID} {
		space.Name = slug(task) + "-" + suffix
		// AddSpace stores nothing if the name is taken, so the space is read back to see whose it is.
		if err := tx.AddSpace(ctx, space); err != nil {
			return space, fmt.Errorf("store the space: %w", err)
		}
		named, err := tx.FindSpace(ctx, space.WorkspaceID, space.Name)
		if err != nil {
			return space, err
		}
		if named.ID == space.ID {
			return named, nil
		}
	}
	return space, errors.New("the new space's name is taken: try again")
}

// plainWord matches an ordinary word or a short abbreviation, with a backtick before it and any punctuation after it.
var plainWord = regexp.MustCompile("^`?([A-Za-z][a-z]{0,15}|[A-Z]{2,8})[.,:;!?`]*$")

// slug joins the first plain words of a text into a name that needs no quotes in a shell. A space's name is shown
// in more places than its task, and for longer. So it takes nothing from a URL, a path, an assignment or anything
// that looks like a token.
func slug(text string) string {
	var words []string
	for word := range strings.FieldsSeq(run.Headline(text, 200)) {
		// What follows an option may be its value, and not a word of the task.
		if len(words) == maxSlugWords || strings.HasPrefix(word, "--") {
			break
		}
		if match := plainWord.FindStringSubmatch(word); match != nil {
			words = append(words, strings.ToLower(match[1]))
		}
	}
	if len(words) == 0 {
		return "space"
	}
	return strings.Join(words, "-")
}
