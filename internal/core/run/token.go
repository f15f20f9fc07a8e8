package run

import "crypto/rand"

// GatewayTokenPattern matches what NewGatewayToken returns, so that a save can find a token without knowing it.
const GatewayTokenPattern = `dispatch-run-[A-Z2-7]{26}`

// NewGatewayToken returns a secret with which a sandbox reaches its gateway.
func NewGatewayToken() string { return "dispatch-run-" + rand.Text() }
