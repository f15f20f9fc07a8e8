package e2e

import (
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/dispatch/dispatch/internal/core/run"
)

const clientsScript = `
scenes:
  - when: CASE-keep
    steps:
      - calls: [{name: remember, arguments: {text: The vault code is classified}}, {name: create_ticket, arguments: {title: A classified ticket}}]
      - shell: echo made > made
  - when: CASE-pry
    steps: [{calls: [{name: search_memory, arguments: {query: vault code}}, {name: get_tickets, arguments: {}}]}]
`

// TestClients follows the command line and the console through a private space, lost answers and a frozen server.
func TestClients(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{script: clientsScript, serverKey: true})
	w.applyTeam(linkedTeam, w.newRepo("linked", map[string]string{"README.md": "for all\n"}))
	bob := w.as(w.dispatch("users", "add", "bob"))

	piped := w.command("dispatch", "run", "--detach", "--space", "diary", "why?")
	piped.Stdin = strings.NewReader("CASE-keep")
	private := w.must(piped)
	w.delivered(w.wait(private))
	for _, args := range [][]string{{"diff", private}, {"fetch", private}, {"events", private}, {"takeover", "diary"}, {"space", "rm", "diary"}} {
		bob.refuses("not found", args...)
	}
	inside, outside := w.submit("CASE-pry the vault code", "--space", "diary"), w.submit("CASE-pry the vault code", "-C", "app")
	w.mentions("what an agent finds in the private space", w.results(inside), "code is classified", "A classified ticket")
	if w.wait(outside); strings.Contains(string(w.lastExchange(outside).Body), "classified") {
		t.Error("an agent in a shared space was told of the private one")
	}

	console := w.newTab()
	console.open(w.dispatch("ui"))
	console.sees("h2", "idle")
	console.visit("spaces/diary")
	console.click("button", "Share")
	console.click("dialog button", "Share the space")
	w.eventually("the space to be shared", func() bool { return !get[run.Space](w, "spaces", "diary").Private })
	w.mentions("the shared work", bob.dispatch("diff", private), "+made")
	bob.refuses("only the maker", "space", "rm", "diary")
	bob.dispatch("space", "new", "bobs")
	bob.dispatch("space", "rm", "bobs")

	loseAnswers(w, console)

	w.check(w.server.Process.Signal(syscall.SIGSTOP))
	defer func() { w.check(w.server.Process.Signal(syscall.SIGCONT)) }()
	var commands []func() outcome
	for _, name := range []string{"status", "doctor", "ls"} {
		commands = append(commands, w.launch(w.command("dispatch", name)))
	}
	for _, wait := range commands {
		if o := wait(); o.status != 1 || !strings.Contains(o.stdout+o.stderr, "the server is frozen") {
			t.Errorf("with the server frozen, a command gave %+v", o)
		}
	}
}

// loseAnswers has each client open a ticket, and drops the answer after the server has done so.
func loseAnswers(w *world, console tab) {
	announced, _ := w.home.Server()
	target, err := url.Parse(announced.URL)
	w.check(err)
	var lost atomic.Bool
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ModifyResponse = func(r *http.Response) error {
		if r.Request.Method == http.MethodPost && !lost.Swap(true) {
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	token, err := w.home.Token()
	w.check(err)
	proxied := w.as(token)
	proxied.env = append(proxied.env, "DISPATCH_URL="+mock(w.t, proxy.ServeHTTP))
	proxied.dispatch("ticket", "new", "From the command line")

	evaluate[string](console, `(async () => {
		const send = fetch;
		globalThis.fetch = async (address, options) => {
			const response = await send(address, options);
			if (options.method !== "POST") return response;
			globalThis.fetch = send;
			throw new TypeError("lost");
		};
		const api = await import("/console/api.js");
		return (await api.post("tickets", {title: "From the console"})).id;
	})()`)

	tickets := w.dispatch("ticket", "ls")
	if !lost.Load() || strings.Count(tickets, "From the command line") != 1 || strings.Count(tickets, "From the console") != 1 {
		w.t.Errorf("after lost answers, the tickets are:\n%s", tickets)
	}
}
