// Package deploy embeds the agent's kustomize bases, so that the hub prints the very files that are shipped here.
package deploy

import "embed"

// Bases holds the folder agent.
//
//go:embed agent
var Bases embed.FS
