// Package e2e tests the built programs together: real Temporal, databases, git and sandbox, with a scripted model.
package e2e
