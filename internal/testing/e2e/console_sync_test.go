package e2e

import "testing"

func TestSyncInTheConsoleAndRefreshInATerminal(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true, script: landingScript})
	w.repo = w.newRepo("synced/app", map[string]string{"shared": "start\n"})
	clash := w.run("CASE-clash", "--space", "topic")
	w.write("user/synced/app/shared", "mine\n")
	w.git(w.repo, "commit", "-qam", "Mine")

	b := w.newTab()
	b.open(w.dispatch("ui", clash.ID))
	b.sees("h1", "CASE-clash")
	b.visit("spaces/" + clash.SpaceID)
	b.click(".actions button", "Sync")
	b.sees("dialog", "app is based on trunk")
	b.photograph("sync")
	b.click("dialog button", "Sync the space")
	b.sees(".message", "conflicts with it in shared")
	b.sees(".message", "Resolved.")
	b.photograph("synced")
	w.wait("topic")

	declined := w.console("space", "refresh", "topic")
	declined.on("Set that work aside?", "n\r")
	declined.exits(1)
	accepted := w.console("space", "refresh", "topic")
	accepted.on("Set that work aside?", "y\r")
	accepted.on("made anew", "")
	accepted.exits(0)
	w.console("space", "refresh", "topic").exits(0) // No work is left to ask about.
}
