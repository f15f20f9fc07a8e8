package roster

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/core/directive"
	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/core/team"
	"github.com/dispatch/dispatch/internal/store"
)

const memberTokenPrefix = "dispatch-member-"

// MemberChange adds a member, or changes the one with that name. An empty field leaves the stored value as it is.
type MemberChange struct {
	Name, FullName, Email string
	// WorkspaceIDs replace the member's workspaces. A new member without any joins the default workspace.
	WorkspaceIDs []string
	// NewToken replaces the member's token. A new member always gets one.
	NewToken bool
}

// PutMember applies a change. It returns the member's token if it made one, which is the only time that the token can be read.
func PutMember(ctx context.Context, db *store.Store, change MemberChange) (token string, err error) {
	if !directive.Mentionable(change.Name) || strings.EqualFold(change.Name, run.Owner) {
		return "", run.Invalidf("%q cannot be a member's name: use letters, digits and dashes, and not %q", change.Name, run.Owner)
	}
	member, err := db.Member(ctx, change.Name)
	if errors.Is(err, store.ErrNotFound) {
		member = team.Member{ID: uuid.NewString(), Name: change.Name}
		change.NewToken = true
	} else if err != nil {
		return "", fmt.Errorf("read the member %s: %w", change.Name, err)
	}

	member.FullName = cmp.Or(change.FullName, member.FullName)
	member.Email = cmp.Or(change.Email, member.Email)
	if member.Email != "" && member.CoAuthor() == nil {
		return "", run.Invalidf("a name and an email address cannot hold angle brackets or line breaks")
	}
	if len(change.WorkspaceIDs) > 0 {
		member.WorkspaceIDs = change.WorkspaceIDs
	}
	if len(member.WorkspaceIDs) == 0 {
		workspace, err := db.Workspace(ctx, store.DefaultWorkspace)
		if err != nil {
			return "", fmt.Errorf("read the default workspace: %w", err)
		}
		member.WorkspaceIDs = []string{workspace.ID}
	}
	if change.NewToken {
		token = memberTokenPrefix + rand.Text()
	}
	err = db.Write(ctx, func(tx *store.Tx) error { return tx.PutMember(ctx, member, token) })
	return token, err
}

// Membership is a member together with the names of their workspaces.
type Membership struct {
	team.Member
	WorkspaceNames []string
}

// Members lists all members.
func Members(ctx context.Context, db store.Reader) ([]Membership, error) {
	members, err := db.Members(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the members: %w", err)
	}
	memberships := make([]Membership, len(members))
	for i, member := range members {
		memberships[i].Member = member
		for _, id := range member.WorkspaceIDs {
			workspace, err := db.Workspace(ctx, id)
			if err != nil {
				return nil, fmt.Errorf("read a workspace of the member %s: %w", member.Name, err)
			}
			memberships[i].WorkspaceNames = append(memberships[i].WorkspaceNames, workspace.Name)
		}
	}
	return memberships, nil
}

// DeleteMember removes the member with a name, and returns them.
func DeleteMember(ctx context.Context, db *store.Store, name string) (team.Member, error) {
	member, err := db.Member(ctx, name)
	if err != nil {
		return team.Member{}, err
	}
	err = db.Write(ctx, func(tx *store.Tx) error { return tx.DeleteMember(ctx, member.ID) })
	return member, err
}

// VisiblePresence is Presence for one user. An agent that works in a space outside the view keeps its state, but its run is left out.
func VisiblePresence(ctx context.Context, db store.Reader, view store.View, workspace team.Workspace) ([]team.Presence, error) {
	agents, err := Presence(ctx, db, workspace)
	if err != nil {
		return nil, err
	}
	for i, agent := range agents {
		if agent.Run == nil {
			continue
		}
		seen, err := view.Sees(ctx, store.Subject{SpaceID: agent.Run.SpaceID})
		if err != nil {
			return nil, err
		}
		if !seen {
			agents[i].Run = nil
		}
	}
	return agents, nil
}
