package tools

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/control/recall"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

type fact struct {
	Text string `json:"text" jsonschema:"one fact, complete in itself; never a secret"`
}

func (t toolbox) remember(ctx context.Context, f fact) (string, error) {
	return "Remembered.", t.db.Write(ctx, func(tx *store.Tx) error {
		space, err := tx.Space(ctx, t.Run.SpaceID)
		if err != nil {
			return err
		}
		memory := team.Memory{ID: uuid.NewString(), WorkspaceID: t.Run.WorkspaceID, Text: f.Text, Author: t.Run.AgentName}
		if space.Private {
			memory.SpaceID = space.ID
		}
		_, err = recall.Remember(ctx, tx, memory)
		return err
	})
}

type search struct {
	Query string `json:"query"`
}

func (t toolbox) searchMemory(ctx context.Context, s search) (string, error) {
	found, err := t.Recall.MemoriesFor(ctx, t.Run, s.Query, 10)
	if err != nil || len(found) == 0 {
		return "Nothing is recorded about that.", err
	}
	entries := make([]string, len(found))
	for i, memory := range found {
		entries[i] = fmt.Sprintf("- %s (%s, %s)", memory.Text, memory.Author, memory.Time.Format("2006-01-02"))
	}
	return strings.Join(entries, "\n"), nil
}

type skillName struct {
	Name string `json:"name"`
}

func (t toolbox) getSkill(ctx context.Context, s skillName) (string, error) {
	workspace, err := t.db.Workspace(ctx, t.Run.WorkspaceID)
	if err != nil {
		return "", err
	}
	for _, skill := range workspace.Skills {
		if strings.EqualFold(skill.Name, s.Name) && slices.Contains(t.Run.Terms.Skills, skill.Name) {
			return skill.Body, nil
		}
	}

	names := slices.Clone(t.Run.Terms.Skills)
	for _, skill := range t.Environment.Offered() {
		if strings.EqualFold(skill.Name, s.Name) {
			return skill.Text(), nil
		}
		names = append(names, skill.Name)
	}
	return "", fmt.Errorf("you have no skill %q: yours are %s", s.Name, strings.Join(names, ", "))
}
