// Package automation holds the types and rules of work that starts by itself: goals, tickets, orchestrations,
// follow-ups, and the domain events that set triggers off. It does no I/O.
package automation
