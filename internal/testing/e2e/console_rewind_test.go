package e2e

import "testing"

func TestConsoleRewind(t *testing.T) {
	t.Parallel()
	w := newWorld(t, setup{serverKey: true, script: rewindScript})
	original := w.run("CASE-break")
	b := w.newTab()
	b.open(w.dispatch("ui", original.ID))

	b.click(".actions button", "Bisect")
	b.sees("dialog", "Check")
	b.press("! grep -s broken a")
	b.click("dialog button", "Find the step")
	b.sees("dialog", "Step 5 broke it.")
	b.click("dialog button", "Close")
	b.photograph("timeline")

	b.click(".steps button", "echo broken")
	b.sees("dialog .step-diff", "broken")
	b.photograph("step")
	evaluate[string](b, `document.querySelector("dialog textarea").value = "Say hello."`)
	b.click("dialog button", "Fork from here")
	b.sees(".facts", "step 5")
	b.sees(".words", "Hello.")

	b.visit("runs/" + original.ID)
	b.sees(".branch", "Fork after step 5")
	b.click(".actions button", "Replay")
	b.click("dialog button", "Start the replay")
	b.sees(".callout", "The replay reproduced 7 steps")
}
