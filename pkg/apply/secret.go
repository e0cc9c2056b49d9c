package apply

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var secretKind = schema.GroupKind{Kind: "Secret"}

func isSecret(obj *unstructured.Unstructured) bool {
	return kindOf(obj) == secretKind
}

// foldStringData moves stringData into data, where, as on the server, it wins. Left to
// the server, a key that is dropped from it would stay in the Secret.
func foldStringData(secret *unstructured.Unstructured) error {
	data := map[string]any{}
	for _, field := range []string{"data", "stringData"} {
		entries, isMap := secret.Object[field].(map[string]any)
		if !isMap && secret.Object[field] != nil {
			return fmt.Errorf("%s must be a map of strings", field)
		}
		for key, value := range entries {
			text, isString := value.(string)
			if !isString && value != nil {
				return fmt.Errorf("%s[%s] must be a string; put the value in quotes", field, key)
			}
			if field == "stringData" {
				text = base64.StdEncoding.EncodeToString([]byte(text))
			} else if _, err := base64.StdEncoding.DecodeString(text); err != nil {
				return fmt.Errorf("data[%s] is not base64; use stringData for plain text", key)
			}
			data[key] = text
		}
	}
	delete(secret.Object, "stringData")
	secret.Object["data"] = data
	return nil
}

// withoutQuotedObject cuts the whole object, which may hold anything, from the refusal of a patch that cannot be decoded.
func withoutQuotedObject(err error) error {
	for _, cause := range causesOf(err) {
		if rest, isQuoting := strings.CutPrefix(cause.Message, "Invalid value: "); isQuoting && cause.Field == "patch" {
			if object, quoteErr := strconv.QuotedPrefix(rest); quoteErr == nil {
				return rewordedError{strings.TrimPrefix(rest[len(object):], ": "), err}
			}
		}
	}
	return err
}

// hideSecretData keeps the values of the given Secrets out of an error, since the server
// quotes whole objects in some and errors end up in statuses and logs.
func hideSecretData(err error, objects ...*unstructured.Unstructured) error {
	const shortest = 4
	text := err.Error()
	for _, obj := range objects {
		if obj == nil || !isSecret(obj) {
			continue
		}
		data, _ := obj.Object["data"].(map[string]any)
		for _, value := range data {
			if encoded, _ := value.(string); len(encoded) >= shortest {
				text = strings.ReplaceAll(text, encoded, "(hidden)")
			}
		}
	}
	if text == err.Error() {
		return err
	}
	return rewordedError{text, err}
}

type rewordedError struct {
	text  string
	cause error
}

func (e rewordedError) Error() string { return e.text }
func (e rewordedError) Unwrap() error { return e.cause }
