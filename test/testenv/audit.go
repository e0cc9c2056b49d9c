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

// requests returns a user's requests, but for those with the given verbs, as "VERB URI".
func (c *ControlPlane) requests(user User, except ...string) ([]string, error) {
	log, err := os.ReadFile(c.file(auditLogFile))
	if err != nil {
		return nil, err
	}
	var requests []string
	quotedName := []byte(`"` + user.Name + `"`)
	for line := range bytes.Lines(log[:bytes.LastIndexByte(log, '\n')+1]) {
		if !bytes.Contains(line, quotedName) { // Decoding every user's lines would dominate a test run.
			continue
		}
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
		if event.User.Username == user.Name && !slices.Contains(except, event.Verb) {
			requests = append(requests, event.Verb+" "+event.RequestURI)
		}
	}
	return requests, nil
}
