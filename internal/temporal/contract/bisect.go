package contract

// BisectWorkflow is the name of the workflow that looks for the step that broke a check. QueryBisection asks it how far it has come.
const (
	BisectWorkflow = "Bisect"
	QueryBisection = "bisection"
)

// BisectWorkflowID returns the id of a bisection's workflow. It has the run's id, so whoever may see the run may see its bisections.
func BisectWorkflowID(runID, id string) string { return "bisect-" + runID + "-" + id }

// Search is what a bisection and each of its probes work on.
type Search struct {
	ID    string `json:"id"`
	RunID string `json:"runId"`
	Check string `json:"check"`
	// UserID is who asked, and with whose rights the check runs.
	UserID string `json:"userId"`
}

// BisectRequest is the input of the workflow.
type BisectRequest struct {
	Search
	// Host runs the probes. Steps are those after which the files differ from before, in order.
	Host  string `json:"host"`
	Steps []int  `json:"steps"`
}

// ProbeRequest is the input of ProbeStep.
type ProbeRequest struct {
	Search
	Step int `json:"step"`
}
