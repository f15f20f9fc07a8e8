package contract

// AttemptsWorkflow is the type of the workflow that runs one task in several spaces, and ranks the results.
const AttemptsWorkflow = "Attempts"

// MaxRankingBytes keeps a ranking, as JSON, well inside a Temporal payload.
const MaxRankingBytes = 1 << 20

// AttemptsStatus is an Attempts workflow's answer to QueryStatus.
type AttemptsStatus struct {
	SetID string `json:"setId"`
	// Open has the ids of the runs that the workflow waits for.
	Open []string `json:"open"`
}
