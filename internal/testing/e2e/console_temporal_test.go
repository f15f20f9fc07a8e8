package e2e

import "github.com/dispatch/dispatch/internal/temporal/contract"

// temporalUI resets, cancels and terminates runs with the Temporal UI's own buttons.
func (d dashboard) temporalUI() {
	const confirm = "dialog[open] [data-testid=confirm-modal-button]:enabled"
	choose := func(action string) {
		d.click("button", "More Actions")
		d.click("[role=menuitem]:not([aria-disabled=true])", action)
	}
	first, second := d.submit("Watch the queue"), d.submit("Watch the cache")
	d.held("Watch the queue")
	d.visit("runs/" + first)
	d.await("window.open = address => location.assign(address)")
	d.click("button", "Workflow")
	d.sees("h1", d.log(first).WorkflowID)
	if evaluate[bool](d.tab, `"dispatch.session" in localStorage`) {
		d.t.Error("the Temporal UI can read the console's session")
	}

	choose("Reset")
	d.click("[data-testid=workflow-reset-event-id-select-button]", "")
	d.click("[role=option]", "WorkflowTaskCompleted")
	d.click(confirm, "")
	d.sees("button:enabled", "Reset")         // it stands in place of Cancel once this execution has closed
	d.click("a[href*='/workflows/']", "here") // the execution that the reset began
	d.click("button:enabled", "Request Cancellation")
	d.click(confirm, "")
	d.expectStopped(first, contract.TemporalUser)

	d.held("Watch the cache")
	d.open(d.dispatch("ui", "--temporal", second))
	choose("Terminate")
	d.click(confirm, "")
	d.expectStopped(second, contract.TemporalUser)
}
