package trust

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

const tokenPrefix = "spokewire1."

// Token is all that an agent needs to join a hub.
type Token struct {
	API string `json:"api"`
	// Pins has the SHA-256 of each of the hub's CAs.
	Pins   [][]byte `json:"ca"`
	Secret string   `json:"secret"`
	// Cluster is empty if the agent may choose.
	Cluster   string `json:"cluster,omitempty"`
	WebSocket bool   `json:"ws,omitempty"`
}

// Encode returns one word that needs no quotes in a shell, YAML or a URL.
func (t Token) Encode() string {
	text, _ := json.Marshal(t) //nolint:gosec // Carrying the secret is the job. Texts cannot fail.
	return tokenPrefix + base64.RawURLEncoding.EncodeToString(text)
}

// ParseToken takes the white space and the BOM that a file or a mail may have added. Its errors never quote the token.
func ParseToken(text string) (t Token, _ error) {
	encoded, found := strings.CutPrefix(strings.Join(strings.Fields(strings.TrimPrefix(text, "\uFEFF")), ""), tokenPrefix)
	if !found {
		return t, fmt.Errorf(`it does not start with %q, as those of "hub token create" do`, tokenPrefix)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(decoded, &t) != nil || len(t.Pins) == 0 || t.Secret == "" || CheckAPI(t.API) != nil {
		return Token{}, errors.New("it is cut short or damaged; copy it again")
	}
	return t, nil
}

// CheckAPI fails unless a text is the URL of a hub.
func CheckAPI(text string) error {
	if u, err := url.Parse(text); err != nil || u.Hostname() == "" || text != "https://"+u.Host {
		return errors.New("it must have the form https://HOST[:PORT]")
	}
	return nil
}
