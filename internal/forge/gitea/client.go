// Package gitea is the forge.Client for Gitea, and for Forgejo, which has the same API.
package gitea

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
	"github.com/dispatch/dispatch/internal/forge/rest"
)

// pageSize is the most that Gitea gives, unless its owner has changed that.
const pageSize = 50

type client struct {
	conn        *rest.Connection
	owner, name string
	login       string
	// reviewing is held while a review is posted. Gitea gathers its comments in the user's one pending review.
	reviewing sync.Mutex
}

// NewClient returns the client of one repo. It makes no request.
func NewClient(config forge.Config) (forge.Client, error) {
	conn, err := rest.Connect("Gitea", config)
	if err != nil {
		return nil, err
	}
	owner, name, err := rest.SplitRepo(config.Repo)
	if err != nil {
		return nil, err
	}
	return &client{conn: conn, owner: owner, name: name, login: config.Login}, nil
}

// api returns the SDK's client for one call, since it takes its context when it is made.
func (c *client) api(ctx context.Context) *sdk.Client {
	// None of these options can fail. The empty version keeps the SDK from asking the server for its own.
	api, _ := sdk.NewClient(c.conn.Web.String(), sdk.SetHTTPClient(c.conn.HTTP), sdk.SetContext(ctx), sdk.SetGiteaVersion(""))
	return api
}

func (c *client) path() string { return c.owner + "/" + c.name }

// address returns the API's address of something in the repo.
func (c *client) address(format string, args ...any) string {
	return c.conn.Web.String() + "/api/v1/repos/" + c.path() + fmt.Sprintf(format, args...)
}

// allPages reads a list to its end. An entry that moves to the next page meanwhile is returned once.
//
// Gitea's lists differ. Some have a Link header, some only a total, and some hide entries after they cut the page,
// so that a short page is not the last. Those that hide entries return everything when no page is named.
// So the first request names none, and the list ends at its total, or at a page that brings nothing new.
func allPages[T any](id func(T) int64, read func(sdk.ListOptions) (entries []T, total int, err error)) ([]T, error) {
	var all []T
	seen := map[int64]bool{}
	const noPage = -1
	for page := noPage; ; page = max(page, 1) + 1 {
		entries, total, err := read(sdk.ListOptions{Page: page})
		if err != nil {
			return nil, err
		}
		before := len(all)
		for _, entry := range entries {
			if !seen[id(entry)] {
				seen[id(entry)] = true
				all = append(all, entry)
			}
		}
		if len(all) == before || len(all) == total {
			return all, nil
		}
	}
}

// unknownTotal is the total of a list that does not state one.
const unknownTotal = -1

// withTotal turns the results of one of the SDK's lists into those that allPages takes.
func withTotal[T any](entries []T, response *sdk.Response, err error) ([]T, int, error) {
	if err != nil {
		return nil, 0, err
	}
	return entries, totalOf(response.Header), nil
}

func totalOf(header http.Header) int {
	total, err := strconv.Atoi(header.Get("X-Total-Count"))
	if err != nil {
		return unknownTotal
	}
	return total
}

// pageQuery is the query that asks for a page of allPages, in a request that the SDK does not make.
func pageQuery(page sdk.ListOptions) string {
	return url.Values{"page": {strconv.Itoa(max(page.Page, 0))}}.Encode()
}

func loginOf(user *sdk.User) string {
	if user == nil {
		return ""
	}
	return user.UserName
}

// authorOf returns who wrote a text. Gitea files what it imported from another forge under whoever ran the import,
// who must not be taken for its author.
func authorOf(poster *sdk.User, originalAuthor string) string {
	if originalAuthor != "" {
		return ""
	}
	return loginOf(poster)
}
