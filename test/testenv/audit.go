package testenv

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"
)

const (
	auditPolicyFile = "audit-policy.yaml"
	auditLogFile    = "audit.log"

	// A request is logged before it is served, so whoever has seen its effect finds it.
	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [ResponseStarted, ResponseComplete]
rules:
- level: None
  users: [system:apiserver, ` + adminUser + `, ` + controllerUser + `]
- level: Metadata
`
)

// writes returns every request of a user that was not a read, as "VERB URI", whether or
// not it changed anything.
func (c *ControlPlane) writes(user User) ([]string, error) {
	log, err := os.ReadFile(c.file(auditLogFile))
	if err != nil {
		return nil, err
	}
	var writes []string
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		var event struct {
			Verb       string `json:"verb"`
			RequestURI string `json:"requestURI"`
			User       struct {
				Username string `json:"username"`
			} `json:"user"`
		}
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		if event.User.Username == user.Name && !slices.Contains([]string{"get", "list", "watch"}, event.Verb) {
			writes = append(writes, event.Verb+" "+event.RequestURI)
		}
	}
	return writes, nil
}
