// Package automations holds what starts runs with no person there: goals, tickets, orchestrations, follow-ups and triggers.
// Most of them start their runs through wake.go. Package runs calls back through hooks.go, inside its own transactions.
package automations
