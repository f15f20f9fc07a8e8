// Package team holds the types and rules of workspaces, their agents and members, and their monthly budgets. It does no I/O.
package team
