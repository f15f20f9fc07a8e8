package run

import "crypto/rand"

// GatewayTokenPattern matches what NewGatewayToken returns, so that a save can find a token without knowing it.
const GatewayTokenPattern = `dispatch-run-[A-Z2-7]{26}`

// NewGatewayToken returns a new secret with which an agent authenticates to its run's gateway.
func NewGatewayToken() string { return "dispatch-run-" + rand.Text() }
