package e2e

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/dispatch/dispatch/internal/api/server"
	"github.com/dispatch/dispatch/internal/core/pull"
	"github.com/dispatch/dispatch/internal/store"
)

// audience is who may call a route. Nobody may without a token.
type audience int

const (
	// owners routes give every member 403.
	owners audience = iota
	// ownersOnRun routes give a member 403 if they can see the run, and otherwise 404.
	ownersOnRun
	// insiders routes give a member of another workspace 404.
	insiders
	// everyone routes answer every member, and tell them nothing of another workspace.
	everyone
)

// expectations has a line for every route. Requests name the default workspace, in the query and in the body given here,
// and the {placeholders} of a path or body are filled from the fixtures in TestRoutes.
var expectations = map[string]struct {
	audience audience
	body     string
}{
	"GET /v1/checks":                 {audience: owners},
	"GET /v1/env":                    {audience: owners},
	"POST /v1/shutdown":              {audience: owners},
	"GET /v1/disk":                   {audience: owners},
	"GET /v1/hosts":                  {audience: owners},
	"POST /v1/hosts/{name}/draining": {audience: owners},
	"GET /v1/team":                   {audience: owners},
	"POST /v1/team":                  {owners, `"no team"`},
	"POST /v1/rules":                 {audience: owners},
	"GET /v1/credentials":            {audience: owners},
	"POST /v1/credentials":           {audience: owners},
	"DELETE /v1/credentials/{name}":  {audience: owners},
	"GET /v1/members":                {audience: owners},
	"POST /v1/members":               {audience: owners},
	"DELETE /v1/members/{name}":      {audience: owners},
	"GET /v1/triggers":               {audience: owners},
	"POST /v1/triggers":              {audience: owners},
	"DELETE /v1/triggers/{name}":     {audience: owners},

	"POST /v1/watches":                   {audience: owners},
	"DELETE /v1/watches/{name}":          {audience: owners},
	"GET /v1/watches":                    {audience: insiders},
	"POST /v1/pull-requests":             {insiders, `{"run": "{run}"}`},
	"GET /v1/pull-requests":              {audience: insiders},
	"GET /v1/pull-requests/{id}":         {audience: insiders},
	"POST /v1/pull-requests/{id}/resume": {audience: insiders},
	"POST /v1/pull-requests/{id}/stop":   {audience: insiders},

	"GET /v1/trust":         {audience: owners},
	"POST /v1/trust/review": {audience: owners},
	"POST /v1/trust":        {audience: owners},
	"DELETE /v1/trust":      {audience: owners},

	"GET /v1/status":     {audience: everyone},
	"GET /v1/viewer":     {audience: everyone},
	"DELETE /v1/session": {audience: everyone},
	"GET /v1/changes":    {audience: everyone},
	"POST /v1/links":     {audience: everyone},
	"GET /v1/approvals":  {audience: everyone},
	"GET /v1/models":     {audience: everyone},
	"POST /v1/models":    {audience: everyone},

	"POST /v1/messages":                         {insiders, `{"request":{"workspace":"default"}}`},
	"POST /v1/runs":                             {insiders, `{"request":{"workspace":"default"}}`},
	"GET /v1/budget":                            {audience: insiders},
	"GET /v1/runs":                              {audience: insiders},
	"POST /v1/retries":                          {insiders, `{"workspace":"default","dryRun":true}`},
	"GET /v1/runs/{run}":                        {audience: insiders},
	"GET /v1/runs/{run}/result":                 {audience: insiders},
	"GET /v1/runs/{run}/lineage":                {audience: insiders},
	"GET /v1/runs/{run}/prompt":                 {audience: insiders},
	"GET /v1/runs/{run}/work":                   {audience: insiders},
	"GET /v1/runs/{run}/events":                 {audience: insiders},
	"GET /v1/runs/{run}/diff":                   {audience: insiders},
	"GET /v1/runs/{run}/bundle":                 {audience: insiders},
	"GET /v1/runs/{run}/left-out":               {audience: insiders},
	"POST /v1/runs/{run}/stop":                  {audience: insiders},
	"POST /v1/runs/{run}/pause":                 {audience: insiders},
	"POST /v1/runs/{run}/resume":                {audience: insiders},
	"POST /v1/runs/{run}/steer":                 {audience: insiders},
	"POST /v1/runs/{run}/retry":                 {audience: insiders},
	"POST /v1/runs/{run}/approve-plan":          {audience: insiders},
	"POST /v1/runs/{run}/discard-plan":          {audience: insiders},
	"POST /v1/spaces/{space}/mode":              {insiders, `"chat"`},
	"GET /v1/spaces":                            {audience: insiders},
	"POST /v1/spaces":                           {insiders, `{"workspace":"default"}`},
	"GET /v1/spaces/{space}":                    {audience: insiders},
	"DELETE /v1/spaces/{space}":                 {audience: insiders},
	"GET /v1/spaces/{space}/messages":           {audience: insiders},
	"POST /v1/spaces/{space}/share":             {audience: insiders},
	"GET /v1/spaces/{space}/bases":              {audience: insiders},
	"POST /v1/spaces/{space}/sync":              {audience: insiders},
	"POST /v1/spaces/{space}/refresh":           {audience: insiders},
	"POST /v1/spaces/{space}/unpark":            {audience: insiders},
	"POST /v1/spaces/{space}/take-over":         {audience: insiders},
	"POST /v1/spaces/{space}/hand-back":         {audience: insiders},
	"GET /v1/spaces/{space}/shell":              {audience: insiders},
	"GET /v1/approvals/{approval}":              {audience: insiders},
	"POST /v1/approvals/{approval}":             {insiders, `{"grant":true}`},
	"GET /v1/rules":                             {audience: insiders},
	"POST /v1/rules/explain":                    {insiders, `{"workspace":"default","target":"ls"}`},
	"GET /v1/repos":                             {audience: insiders},
	"GET /v1/agents":                            {audience: insiders},
	"GET /v1/memory":                            {audience: insiders},
	"POST /v1/memory":                           {insiders, `{"text":"A fact."}`},
	"DELETE /v1/memory/{id}":                    {audience: insiders},
	"GET /v1/feed":                              {audience: insiders},
	"GET /v1/costs":                             {audience: insiders},
	"GET /v1/goals":                             {audience: insiders},
	"GET /v1/goals/{id}":                        {audience: insiders},
	"POST /v1/goals/{id}/pause":                 {audience: insiders},
	"POST /v1/goals/{id}/resume":                {audience: insiders},
	"POST /v1/goals/{id}/cancel":                {audience: insiders},
	"GET /v1/tickets":                           {audience: insiders},
	"POST /v1/tickets":                          {insiders, `{"place":{"workspace":"default"}}`},
	"GET /v1/tickets/{id}":                      {audience: insiders},
	"POST /v1/tickets/{id}":                     {audience: insiders},
	"POST /v1/runs/{run}/approve-proposal":      {audience: insiders},
	"GET /v1/orchestrations":                    {audience: insiders},
	"GET /v1/orchestrations/{id}":               {audience: insiders},
	"POST /v1/orchestrations/{id}/cancel":       {audience: insiders},
	"GET /v1/follow-ups":                        {audience: insiders},
	"POST /v1/follow-ups":                       {audience: insiders},
	"DELETE /v1/follow-ups/{id}":                {audience: insiders},
	"POST /v1/spaces/{space}/checker":           {audience: insiders},
	"PUT /v1/attachments":                       {insiders, "a file"},
	"GET /v1/runs/{run}/services/{service}/log": {audience: insiders},
	"POST /v1/runs/{run}/previews":              {audience: insiders},
	"GET /v1/runs/{run}/ports/{port}":           {audience: insiders},
	"POST /v1/attempts":                         {insiders, `{"request":{"workspace":"default"}}`},
	"GET /v1/attempts":                          {audience: insiders},
	"GET /v1/attempts/{set}":                    {audience: insiders},
	"POST /v1/attempts/{set}/stop":              {audience: insiders},
	"GET /v1/runs/{run}/ranking":                {audience: insiders},
	"GET /v1/runs/{run}/diff-to/{other}":        {audience: insiders},

	"GET /v1/runs/{run}/steps":                  {audience: insiders},
	"POST /v1/runs/{run}/landings":              {audience: insiders},
	"GET /v1/runs/{run}/land":                   {audience: ownersOnRun},
	"POST /v1/runs/{run}/land":                  {ownersOnRun, `{"method":"none"}`},
	"GET /v1/runs/{run}/file":                   {audience: insiders},
	"POST /v1/runs/{run}/replays":               {audience: insiders},
	"GET /v1/runs/{run}/comparison":             {audience: insiders},
	"GET /v1/runs/{run}/recording":              {audience: insiders},
	"POST /v1/runs/{run}/bisections":            {audience: insiders},
	"GET /v1/runs/{run}/bisections/{bisection}": {audience: insiders},
	"POST /v1/replays":                          {audience: owners},
	"GET /v1/incidents":                         {audience: insiders},
}

func (w *world) call(token, method, path, body string) (status int, answer string) {
	w.t.Helper()
	query := "?workspace=default"
	switch path[strings.LastIndex(path, "/")+1:] {
	case "events", "feed", "changes":
		query += "&follow=false"
	case "bundle":
		query += "&repo=app"
	}
	address, _, err := w.api.Address(strings.TrimPrefix(path, "/v1/") + query)
	w.check(err)
	return w.exchange(token, method, address, body)
}

// exchange makes one request, with a token if there is one, and reads the whole answer.
func (w *world) exchange(token, method, address, body string) (status int, answer string) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.context(), method, address, strings.NewReader(body))
	w.check(err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	w.check(err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	w.check(err)
	return response.StatusCode, string(data)
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true, script: `
scenes:
  - when: CASE-work
    steps: [{shell: echo made > made}]
  - when: CASE-ask
    steps: [{calls: [{name: ask_user, arguments: {question: Which}}]}]
  - when: CASE-propose
    steps: [{calls: [{name: propose_orchestration, arguments: {goal: Ship, budgetCents: 300, roles: [{name: coder}], tickets: [{id: a, title: Write, role: coder}]}}]}]
`})
	w.applyTeam(linkedTeam, w.repo)
	bob, eve := w.dispatch("users", "add", "bob"), w.dispatch("users", "add", "eve", "--workspaces", "other")
	owner, err := w.home.Token()
	w.check(err)
	member := w.as(bob)
	done, asking := member.submit("CASE-work"), member.submit("CASE-ask", "--approvals", "wait")
	w.delivered(w.wait(done))
	w.dispatch("memory", "add", "Tabs, not spaces.")
	w.dispatch("followup", "add", w.log(done).SpaceID, "Later.", "--in", "1d")
	w.dispatch("ticket", "new", "Some day")
	w.submit("/goal CASE-ask", "--approvals", "wait")
	w.dispatch("approve", "--detach", w.run("CASE-propose", "--mode", "orchestrate").ID)
	fixtures := map[string]string{
		"{run}": done, "{space}": w.log(asking).SpaceID, "{approval}": w.asked(asking).ID, "{name}": "nobody", "{service}": "web", "{bisection}": "none", "{port}": "3000",
	}
	fixtures["{other}"] = done
	fixtures["{set}"] = w.log(member.submit("CASE-work", "--attempts", "1")).Candidate.SetID
	// A real pull request would need a forge, so the record of one that was merged is stored directly.
	db, err := store.OpenSQLite(w.context(), w.home.Path("dispatch.db"))
	w.check(err)
	worked := w.log(done)
	merged := pull.PullRequest{ID: uuid.NewString(), WorkspaceID: worked.WorkspaceID, SpaceID: worked.SpaceID, Status: pull.Merged}
	w.check(db.Write(w.context(), func(tx *store.Tx) error {
		return store.PullRequests.Put(w.context(), tx, pull.Record{PullRequest: merged, UserID: worked.ActingUserID})
	}))
	w.check(db.Close())
	for _, kind := range []string{"pull-requests", "memory", "goals", "tickets", "orchestrations", "follow-ups"} {
		fixtures[kind+"/{id}"] = kind + "/" + get[[]struct{ ID string }](w, kind)[0].ID
	}
	fill := func(text string) string {
		for name, value := range fixtures {
			text = strings.ReplaceAll(text, name, value)
		}
		return text
	}

	described := readDescription(w)
	ownerRoutes, memberRoutes := server.Routes()
	routes := slices.Concat(memberRoutes, ownerRoutes)
	if len(routes) != len(expectations) {
		t.Errorf("there are %d routes, and %d expectations", len(routes), len(expectations))
	}
	routes = append(slices.DeleteFunc(routes, func(route string) bool { return route == "POST /v1/shutdown" }), "POST /v1/shutdown")
	for _, route := range routes {
		want, known := expectations[route]
		method, path, _ := strings.Cut(fill(route), " ")
		if !known || strings.Contains(path, "{") {
			t.Errorf("%s needs a line in expectations, and a fixture for each placeholder", route)
			continue
		}
		// Whoever is let in may still be told that the request is wrong, or that the caller before them has removed the thing.
		expect := func(who, token string, allowed ...int) string {
			status, answer := w.call(token, method, path, fill(want.body))
			if !slices.Contains(allowed, status) {
				t.Errorf("%s: %s got %d, want %v: %s", route, who, status, allowed, answer)
			}
			if !strings.HasSuffix(route, "/shell") { // the WebSocket library words its own refusal
				described.hold(t, route, status == http.StatusOK, answer)
			}
			return answer
		}
		admitted := []int{http.StatusOK, http.StatusBadRequest}
		expect("a stranger", "", http.StatusUnauthorized)
		expect("a wrong token", "dispatch-member-wrong", http.StatusUnauthorized)
		switch want.audience {
		case owners:
			expect("another workspace's member", eve, http.StatusForbidden)
			expect("a member", bob, http.StatusForbidden)
		case ownersOnRun:
			expect("another workspace's member", eve, http.StatusNotFound)
			expect("a member", bob, http.StatusForbidden)
		case insiders:
			expect("another workspace's member", eve, http.StatusNotFound)
			expect("a member", bob, admitted...)
		case everyone:
			if answer := expect("another workspace's member", eve, http.StatusOK); strings.Contains(answer, asking) || strings.Contains(answer, w.dir) {
				t.Errorf("%s tells another workspace's member %s", route, answer)
			}
			expect("a member", bob, http.StatusOK)
		}
		if method == http.MethodDelete {
			admitted = append(admitted, http.StatusNotFound)
		}
		expect("the owner", owner, admitted...)
	}
}
