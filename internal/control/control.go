// Package control connects the services below it, which make every change of state: runs, what starts runs by itself
// (automations), and where runs execute (hosts). Its tests exercise them together, on a real database.
package control

import (
	"github.com/dispatch/dispatch/internal/control/automations"
	"github.com/dispatch/dispatch/internal/control/hosts"
	"github.com/dispatch/dispatch/internal/control/runs"
)

// Services are the services that change runs, connected to each other.
type Services struct {
	Runs        *runs.Service
	Automations *automations.Service
	Hosts       *hosts.Service
}

// Connect builds the automations and hosts services on r, and sets them as its hooks. From then on,
// the events that are published in r's database set off triggers. Call it before the database is used concurrently.
func Connect(r *runs.Service) Services {
	s := Services{Runs: r, Automations: automations.New(r), Hosts: hosts.New(r)}
	r.Automation = s.Automations
	r.Placer = s.Hosts
	r.DB.OnPublish(automations.StartTriggered)
	return s
}
