package server

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dispatch/dispatch/internal/api"
)

func TestLinksAndSessionsExpire(t *testing.T) {
	rig := newAPIRig(t, openSQLite(t))
	synctest.Test(t, func(t *testing.T) {
		rig.t = t
		newCode := func() string {
			_, code, _ := strings.Cut(answer[api.Link](rig, ownerToken, "POST /v1/links", "").URL, "code=")
			return code
		}
		signIn := func(code string) (session string, ok bool) {
			request := rig.request("", "POST /login", "code="+code)
			request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
			response := rig.serve(request)
			return response.Body.String(), response.Code == http.StatusOK
		}

		early, late := newCode(), newCode()
		time.Sleep(linkLifetime - time.Second)
		session, ok := signIn(early)
		if !ok {
			t.Fatal("a link expired early")
		}
		time.Sleep(2 * time.Second)
		if _, ok := signIn(late); ok {
			t.Error("a link outlived its time")
		}

		time.Sleep(sessionLifetime - time.Hour)
		if viewer := answer[api.Viewer](rig, session, "GET /v1/viewer", ""); viewer.Name != "the owner" {
			t.Errorf("in its last hour, a session gave %+v", viewer)
		}
		time.Sleep(time.Hour)
		rig.expect(http.StatusUnauthorized, session, "GET /v1/viewer", "")
	})
}
