package githubtest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/dispatch/dispatch/internal/platform/git"
)

// object is a JSON reply.
type object = map[string]any

// endpoint answers with a status and a body. It runs with the server locked.
type endpoint func(r *http.Request) (int, any)

func refuse(status int, message string) (int, any) { return status, object{"message": message} }

func invalid(detail object) (int, any) {
	return http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{detail}}
}

func bearer(r *http.Request) string {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return token
}

func repoOf(r *http.Request) string {
	return strings.ToLower(r.PathValue("owner") + "/" + r.PathValue("name"))
}

func (s *Server) api() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]endpoint{
		"GET /repos/{owner}/{name}/installation":     s.asApp(s.installation),
		"POST /app/installations/{id}/access_tokens": s.asApp(s.mint),
		"DELETE /installation/token":                 s.revoke,
		"GET /repos/{owner}/{name}":                  s.needing("metadata", "read", s.describe),
		"GET /repos/{owner}/{name}/pulls":            s.needing("pull_requests", "read", s.listPulls),
		"POST /repos/{owner}/{name}/pulls":           s.needing("pull_requests", "write", s.createPull),
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			s.mu.Lock()
			defer s.mu.Unlock()
			status, body := refuse(http.StatusForbidden, "API rate limit exceeded")
			if s.now().Before(s.limitEnd) {
				w.Header().Set("X-RateLimit-Remaining", "0")
				w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(s.limitEnd.Unix(), 10))
			} else {
				status, body = answer(r)
			}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // This fails for a 204, which has no body, and if the client has left.
		})
	}
	return mux
}

// asApp lets through only the requests that carry a valid JSON web token of the App. The messages are GitHub's.
func (s *Server) asApp(next endpoint) endpoint {
	return func(r *http.Request) (int, any) {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(bearer(r), &claims, func(*jwt.Token) (any, error) { return &s.key.PublicKey, nil },
			jwt.WithValidMethods([]string{"RS256"}), jwt.WithTimeFunc(s.now), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
		switch {
		case errors.Is(err, jwt.ErrTokenExpired):
			return refuse(http.StatusUnauthorized, "'Expiration time' claim ('exp') must be in the future")
		case errors.Is(err, jwt.ErrTokenUsedBeforeIssued) || err == nil && claims.IssuedAt == nil:
			return refuse(http.StatusUnauthorized, "'Issued at' claim ('iat') must be in the past")
		case err != nil:
			return refuse(http.StatusUnauthorized, "A JSON web token could not be decoded")
		case claims.ExpiresAt.After(s.now().Add(10 * time.Minute)):
			return refuse(http.StatusUnauthorized, "'Expiration time' claim ('exp') is too far in the future")
		case claims.Issuer != s.AppID:
			return refuse(http.StatusNotFound, "Integration not found")
		}
		return next(r)
	}
}

// needing lets through only the requests whose token has a permission on the repo.
func (s *Server) needing(permission, level string, next endpoint) endpoint {
	return func(r *http.Request) (int, any) {
		if status := s.check(bearer(r), repoOf(r), permission, level); status != http.StatusOK {
			return refuse(status, http.StatusText(status))
		}
		return next(r)
	}
}

func (s *Server) installation(r *http.Request) (int, any) {
	if !s.installed[repoOf(r)] {
		return refuse(http.StatusNotFound, "Not Found")
	}
	return http.StatusOK, object{"id": slices.Index(s.owners, ownerOf(repoOf(r))) + 1, "permissions": s.granted}
}

// mint makes an installation token. As on GitHub, a request that names no repos or no permissions gets all that the App has.
func (s *Server) mint(r *http.Request) (int, any) {
	var request struct {
		Repositories []string
		Permissions  map[string]string
	}
	id, err := strconv.Atoi(r.PathValue("id"))
	if err != nil || id < 1 || id > len(s.owners) {
		return refuse(http.StatusNotFound, "Not Found")
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		return refuse(http.StatusBadRequest, "Problems parsing JSON")
	}
	token := Token{Value: "ghs_" + rand.Text(), Permissions: request.Permissions, ExpiresAt: s.now().Add(time.Hour), pending: s.newToken}
	if len(token.Permissions) == 0 {
		token.Permissions = maps.Clone(s.granted)
	}
	for permission, level := range request.Permissions {
		if !covers(s.granted[permission], level) {
			return refuse(http.StatusUnprocessableEntity, "The permissions requested are not granted to this installation.")
		}
	}
	for _, repo := range slices.Sorted(maps.Keys(s.installed)) {
		named := slices.ContainsFunc(request.Repositories, func(name string) bool { return strings.EqualFold(s.owners[id-1]+"/"+name, repo) })
		if s.installed[repo] && ownerOf(repo) == s.owners[id-1] && (named || len(request.Repositories) == 0) {
			token.Repos = append(token.Repos, repo)
		}
	}
	if len(token.Repos) < len(request.Repositories) {
		return refuse(http.StatusUnprocessableEntity, "A repository does not exist or is not accessible to the installation.")
	}
	s.tokens = append(s.tokens, token)
	return http.StatusCreated, object{"token": token.Value, "expires_at": token.ExpiresAt.UTC().Format(time.RFC3339)}
}

func (s *Server) revoke(r *http.Request) (int, any) {
	i := s.live(bearer(r))
	if i < 0 {
		return refuse(http.StatusUnauthorized, "Bad credentials")
	}
	s.tokens[i].Revoked = true
	return http.StatusNoContent, nil
}

func (s *Server) describe(r *http.Request) (int, any) {
	branch, err := git.Isolated(s.Dir(repoOf(r))).Branch(r.Context())
	if err != nil {
		return refuse(http.StatusInternalServerError, err.Error())
	}
	return http.StatusOK, object{"full_name": repoOf(r), "default_branch": branch}
}

func (p Pull) reply() object { return object{"html_url": p.URL, "number": p.Number} }

func (s *Server) listPulls(r *http.Request) (int, any) {
	owner, head, filtered := strings.Cut(r.FormValue("head"), ":")
	found := []object{}
	for _, pull := range s.pulls {
		sameHead := !filtered || pull.Head == head && strings.EqualFold(owner, ownerOf(pull.Repo))
		if pull.Repo == repoOf(r) && sameHead && (r.FormValue("base") == "" || r.FormValue("base") == pull.Base) {
			found = append(found, pull.reply())
		}
	}
	return http.StatusOK, found
}

func (s *Server) createPull(r *http.Request) (int, any) {
	pull := Pull{Repo: repoOf(r), Token: bearer(r), Number: len(s.pulls) + 1}
	if json.NewDecoder(r.Body).Decode(&pull.PullRequest) != nil || pull.Title == "" {
		return invalid(object{"field": "title", "code": "missing_field"})
	}
	if s.check(pull.Token, pull.Repo, "contents", "read") != http.StatusOK {
		return invalid(object{"code": "custom", "message": "not all refs are readable"})
	}
	repo := git.Isolated(s.Dir(pull.Repo))
	for field, branch := range map[string]string{"head": pull.Head, "base": pull.Base} {
		if id, err := repo.Commit(r.Context(), "refs/heads/"+branch); id == "" || err != nil {
			return invalid(object{"field": field, "code": "invalid"})
		}
	}
	if slices.ContainsFunc(s.pulls, func(p Pull) bool { return p.Repo == pull.Repo && p.Head == pull.Head && p.Base == pull.Base }) {
		return invalid(object{"code": "custom", "message": "A pull request already exists for " + ownerOf(pull.Repo) + ":" + pull.Head + "."})
	}
	if ahead, err := repo.Output(r.Context(), "rev-list", "-1", "refs/heads/"+pull.Base+"..refs/heads/"+pull.Head); ahead == "" || err != nil {
		return invalid(object{"code": "custom", "message": "No commits between " + pull.Base + " and " + pull.Head})
	}
	pull.URL = fmt.Sprintf("%s/%s/pull/%d", s.URL, pull.Repo, pull.Number)
	s.pulls = append(s.pulls, pull)
	return http.StatusCreated, pull.reply()
}
