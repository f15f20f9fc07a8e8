package source

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/dispatch/dispatch/internal/core/run"
	"github.com/dispatch/dispatch/internal/platform/git"
)

// Access holds the credentials for reaching a repo. The zero value uses the git configuration of the server's user.
type Access struct{ url, token string }

// WithToken returns an Access that reaches a repo at url with a token. An empty token gives the zero Access.
func WithToken(ctx context.Context, url, token string) (Access, error) {
	if token == "" {
		return Access{}, nil
	}
	if !strings.HasPrefix(url, "https://") && !strings.HasPrefix(url, "http://") {
		return Access{}, run.Invalidf("a token works only over HTTP or HTTPS: name the repo by such a URL")
	}
	return Access{url, token}, checkRemote(ctx, run.Source{Location: url})
}

// URL returns the address to use for the repo at location.
func (a Access) URL(location string) string { return cmp.Or(a.url, location) }

// Git returns a git that runs in dir with these credentials. The token is passed only in the environment, and git is kept
// from falling back to any other credential.
func (a Access) Git(dir string) git.Git {
	if a.token == "" {
		return git.User(dir)
	}
	// Tracing is turned off, since git's traces can be configured to write variables and settings to a file.
	env := []string{"GIT_ASKPASS=", "GIT_TRACE2=0", "GIT_TRACE2_EVENT=0", "GIT_TRACE2_PERF=0"}
	count, _ := strconv.Atoi(os.Getenv("GIT_CONFIG_COUNT")) // This is 0 if the variable is not set.
	for _, setting := range [][2]string{
		{"credential.helper", ""},
		{"http." + a.url + ".extraHeader", ""},
		{"http." + a.url + ".extraHeader", "Authorization: Basic " + a.basic()},
		// Git would send the header to wherever it is redirected.
		{"http." + a.url + ".followRedirects", "false"},
	} {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, setting[1]))
		count++
	}
	return git.User(dir).With(env...).With("GIT_CONFIG_COUNT=" + strconv.Itoa(count))
}

func (a Access) basic() string {
	return base64.StdEncoding.EncodeToString([]byte("x-access-token:" + a.token))
}

// Mask removes the token from git's message in err, in case the server repeated it.
func (a Access) Mask(err error) {
	if refusal := git.Refusal(err); refusal != nil && a.token != "" {
		refusal.Stderr = strings.NewReplacer(a.basic(), "***", a.token, "***").Replace(refusal.Stderr)
	}
}
