// Package e2e tests the two real binaries against a real control plane and real brokers.
package e2e
