package v1alpha1

import "encoding/json"

// Values are what a template's placeholders stand for. Each is a JSON string, whole number
// or boolean, and is kept as it was written.
type Values map[string]json.RawMessage
