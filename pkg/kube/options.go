package kube

import (
	"log/slog"
	"time"
)

// Scope says how far each watch reaches. A cluster-scoped resource has one watch under any scope.
type Scope string

// The scopes.
const (
	// ScopeAuto watches each namespace on its own. For a resource that is tracked in many
	// namespaces it changes to one watch on the cluster, if it has the right to.
	ScopeAuto Scope = "auto"
	// ScopeRoot has one watch on the whole cluster for each resource.
	ScopeRoot Scope = "root"
	// ScopeNamespace has one watch for each resource and namespace.
	ScopeNamespace Scope = "namespace"
)

const (
	// manyNamespaces is the most that ScopeAuto watches one by one.
	manyNamespaces   = 16
	defaultPollEvery = 10 * time.Second
)

// WatchOptions may be left at their zero values.
type WatchOptions struct {
	// Scope defaults to ScopeAuto.
	Scope Scope
	// PollEvery is how often what cannot be watched is read, and how long a watch may be
	// broken before that begins. The default is 10 s.
	PollEvery time.Duration
	// Logger is told when polling begins and ends.
	Logger *slog.Logger
}
