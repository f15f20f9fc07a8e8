package githubtest

import (
	"net/http"
	"net/url"
	"testing"
)

func TestTheDescriptionRefusesWhatDiffers(t *testing.T) {
	described := loadDescription(t)
	for pattern := range New(t).endpoints() {
		if !described.operation(pattern).Exists() {
			t.Errorf("GitHub has no %s", pattern)
		}
	}
	const list, merge = "GET /repos/{owner}/{repo}/issues", "PUT /repos/{owner}/{repo}/pulls/{pull_number}/merge"
	const comment = "POST /repos/{owner}/{repo}/issues/{issue_number}/comments"
	for name, err := range map[string]error{
		"an unknown parameter": described.checkRequest(list, url.Values{"after": {"1"}}, nil),
		"an unknown value":     described.checkRequest(list, url.Values{"state": {"any"}}, nil),
		"an unknown field":     described.checkRequest(merge, nil, []byte(`{"commit": "abc"}`)),
		"a missing field":      described.checkRequest(comment, nil, []byte(`{}`)),
		"an unknown status":    described.checkResponse(merge, http.StatusCreated, nil),
		"a wrong type":         described.checkResponse(merge, http.StatusOK, object{"sha": "abc", "merged": "yes", "message": ""}),
		"an incomplete entry":  described.checkResponse(list, http.StatusOK, []object{{"number": 1}}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}
