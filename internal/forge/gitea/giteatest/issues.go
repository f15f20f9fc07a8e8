//go:build unix

package giteatest

import (
	"bytes"
	"errors"
	"fmt"
	"mime/multipart"
	"net/http"
	"slices"
	"testing"

	sdk "code.gitea.io/sdk/gitea"

	"github.com/dispatch/dispatch/internal/forge"
)

// OpenIssue returns the new issue's number. The methods that take a number work on pull requests too.
func (r Repo) OpenIssue(t testing.TB, title, body string) int {
	t.Helper()
	var issue sdk.Issue
	r.Call(t, http.MethodPost, "/issues", Fields{"title": title, "body": body}, &issue)
	return int(issue.Index)
}

// Attach uploads a file to an issue, and returns its address. The issue's text does not name it.
func (r Repo) Attach(t testing.TB, number int, name string, content []byte) string {
	t.Helper()
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	part, err := form.CreateFormFile("attachment", name)
	check(t, err)
	_, err = part.Write(content)
	check(t, errors.Join(err, form.Close()))
	request, err := http.NewRequest(http.MethodPost, fmt.Sprintf("%s/api/v1/repos/%s/issues/%d/assets", r.user.server.URL, r.Path, number), &body)
	check(t, err)
	request.Header.Set("Content-Type", form.FormDataContentType())
	request.SetBasicAuth(r.user.Login, r.user.server.password)
	var attachment sdk.Attachment
	send(t, browser(t), request, &attachment)
	return attachment.DownloadURL
}

// AddImage uploads an image and shows it at the end of an issue's text, as pasting it there does. It returns the address in the text.
func (r Repo) AddImage(t testing.TB, number int, name string, content []byte) string {
	t.Helper()
	address := r.Attach(t, number, name, content)[len(r.user.server.URL):]
	body := fmt.Sprintf("%s\n\n![%s](%s)", r.Issue(t, number).Body, name, address)
	r.Call(t, http.MethodPatch, fmt.Sprint("/issues/", number), Fields{"body": body}, nil)
	return address
}

// Label adds a label, which is made if the repo lacks it.
func (r Repo) Label(t testing.TB, number int, name string) {
	t.Helper()
	r.Call(t, http.MethodPost, fmt.Sprintf("/issues/%d/labels", number), Fields{"labels": []int64{r.labelID(t, name)}}, nil)
}

// Unlabel removes a label.
func (r Repo) Unlabel(t testing.TB, number int, name string) {
	t.Helper()
	r.Call(t, http.MethodDelete, fmt.Sprintf("/issues/%d/labels/%d", number, r.labelID(t, name)), nil, nil)
}

func (r Repo) labelID(t testing.TB, name string) int64 {
	t.Helper()
	var labels []sdk.Label
	r.Call(t, http.MethodGet, "/labels", nil, &labels)
	if i := slices.IndexFunc(labels, func(label sdk.Label) bool { return label.Name == name }); i >= 0 {
		return labels[i].ID
	}
	var made sdk.Label
	r.Call(t, http.MethodPost, "/labels", Fields{"name": name, "color": "#336699"}, &made)
	return made.ID
}

// Assign makes a user, who needs write access, the only assignee.
func (r Repo) Assign(t testing.TB, number int, login string) {
	t.Helper()
	r.Call(t, http.MethodPatch, fmt.Sprint("/issues/", number), Fields{"assignees": []string{login}}, nil)
}

// Comment adds to the conversation.
func (r Repo) Comment(t testing.TB, number int, body string) {
	t.Helper()
	r.Call(t, http.MethodPost, fmt.Sprintf("/issues/%d/comments", number), Fields{"body": body}, nil)
}

// Close closes an issue, or a pull request without merging it.
func (r Repo) Close(t testing.TB, number int) {
	t.Helper()
	r.Call(t, http.MethodPatch, fmt.Sprint("/issues/", number), Fields{"state": "closed"}, nil)
}

// Issue reads an issue.
func (r Repo) Issue(t testing.TB, number int) forge.Issue {
	t.Helper()
	issue, err := r.Client(t).Issue(t.Context(), forge.Item{Number: number})
	check(t, err)
	return issue
}

// Comments reads the conversation.
func (r Repo) Comments(t testing.TB, number int) []forge.Comment {
	t.Helper()
	comments, err := r.Client(t).Comments(t.Context(), forge.Item{Number: number})
	check(t, err)
	return comments
}
