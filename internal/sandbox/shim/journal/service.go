package journal

// ServiceState is how far a service has come.
type ServiceState string

// The states of a service.
const (
	ServiceStarting ServiceState = "starting"
	ServiceReady    ServiceState = "ready"
	// ServiceFailed means that it never got ready, and ServiceEnded that it ended with an error afterwards.
	ServiceFailed ServiceState = "failed"
	ServiceEnded  ServiceState = "ended"
)

// ServiceReport says that a service has reached a state.
type ServiceReport struct {
	Name  string       `json:"name"`
	State ServiceState `json:"state"`
	// Text is a whole sentence about it. For a failure, it ends with the last of the service's output.
	Text string `json:"text"`
}

// Bad reports whether the service is not running, although it should be.
func (r ServiceReport) Bad() bool { return r.State == ServiceFailed || r.State == ServiceEnded }
