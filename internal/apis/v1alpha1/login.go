package v1alpha1

// Login is a link that opens the dashboard once.
type Login struct {
	// Link follows the address at which the caller reaches the hub. It holds the token.
	Link string `json:"link"`
	// LinkSeconds is how long the link is good for, and SessionSeconds how long the session is that it starts.
	LinkSeconds    int64 `json:"linkSeconds"`
	SessionSeconds int64 `json:"sessionSeconds"`
}
