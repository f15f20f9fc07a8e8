package githubtest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const appSlug = "dispatch"

// asApp lets through only the requests that carry a valid JSON web token of the App. The messages are GitHub's.
func (s *Server) asApp(next endpoint) endpoint {
	return func(r *request) (int, any) {
		var claims jwt.RegisteredClaims
		_, err := jwt.ParseWithClaims(r.token, &claims, func(*jwt.Token) (any, error) { return &s.key.PublicKey, nil },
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

func (s *Server) installation(r *request) (int, any) {
	if !s.installed[r.repoPath()] {
		return refuse(http.StatusNotFound, "Not Found")
	}
	owner := s.host.User(ownerOf(r.repoPath()))
	granted := maps.Clone(s.granted)
	maps.DeleteFunc(granted, func(_, level string) bool { return level == "" })
	return http.StatusOK, s.withLinks(object{
		"id": slices.Index(s.owners, ownerOf(r.repoPath())) + 1, "permissions": granted, "app_id": 1, "app_slug": appSlug,
		"target_id": owner.ID, "target_type": "User", "account": nil, "repository_selection": "selected", "events": []string{},
		"created_at": longAgo, "updated_at": longAgo, "single_file_name": nil, "suspended_by": nil, "suspended_at": nil,
	}, "access_tokens", "html", "repositories")
}

func (s *Server) describeApp(*request) (int, any) { return http.StatusOK, s.app(appSlug) }

// mint makes an installation token. As on GitHub, a request that names no repos or no permissions gets all that the App has.
func (s *Server) mint(r *request) (int, any) {
	var asked struct {
		Repositories []string
		Permissions  map[string]string
	}
	id, err := strconv.Atoi(r.PathValue("installation_id"))
	if err != nil || id < 1 || id > len(s.owners) {
		return refuse(http.StatusNotFound, "Not Found")
	}
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil {
		return refuse(http.StatusBadRequest, "Problems parsing JSON")
	}
	token := Token{Value: "ghs_" + rand.Text(), Permissions: asked.Permissions, ExpiresAt: s.now().Add(time.Hour), pending: s.newToken}
	if len(token.Permissions) == 0 {
		token.Permissions = maps.Clone(s.granted)
	}
	for permission, level := range asked.Permissions {
		if !covers(s.granted[permission], level) {
			return refuse(http.StatusUnprocessableEntity, "The permissions requested are not granted to this installation.")
		}
	}
	for _, repo := range slices.Sorted(maps.Keys(s.installed)) {
		named := slices.ContainsFunc(asked.Repositories, func(name string) bool { return strings.EqualFold(s.owners[id-1]+"/"+name, repo) })
		if s.installed[repo] && ownerOf(repo) == s.owners[id-1] && (named || len(asked.Repositories) == 0) {
			token.Repos = append(token.Repos, repo)
		}
	}
	if len(token.Repos) < len(asked.Repositories) {
		return refuse(http.StatusUnprocessableEntity, "A repository does not exist or is not accessible to the installation.")
	}
	s.tokens = append(s.tokens, token)
	return http.StatusCreated, object{"token": token.Value, "expires_at": token.ExpiresAt.UTC().Format(time.RFC3339)}
}

func (s *Server) revoke(r *request) (int, any) {
	i := s.live(r.token)
	if i < 0 {
		return refuse(http.StatusUnauthorized, "Bad credentials")
	}
	s.tokens[i].Revoked = true
	return http.StatusNoContent, nil
}
