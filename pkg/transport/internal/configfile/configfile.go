// Package configfile reads what the transports' configuration files have in common.
package configfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load decodes a file of YAML or JSON by the JSON names of into's fields, and then calls check.
// The values of the verbatim keys are read as typed: a password 0123 is no octal number.
func Load(path string, into any, verbatim []string, check func() error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err = Decode(file, into, verbatim); err == nil {
		err = check()
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

var wanted = map[reflect.Kind]string{
	reflect.Bool: "true or false", reflect.String: "text", reflect.Struct: "a mapping",
	reflect.Uint8: "0, 1 or 2, without quotes", reflect.Uint16: "a number of seconds up to 65535, without quotes or a unit",
}

// Decode is the part of Load that touches no file.
func Decode(r io.Reader, into any, verbatim []string) error {
	document, err := onlyDocument(r)
	if err != nil {
		return err
	}
	values := map[string]any{}
	for key, node := range document {
		var value any
		if slices.Contains(verbatim, key) {
			value = new(string)
			err = node.Decode(value)
		} else {
			err = node.Decode(&value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		values[key] = value
	}
	text, err := json.Marshal(values)
	if err != nil {
		return err
	}
	err = json.Unmarshal(text, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wanted[wrong.Type.Kind()] != "" {
		return fmt.Errorf("%s must be %s", wrong.Field, wanted[wrong.Type.Kind()])
	}
	return err
}

// onlyDocument refuses a second document, whose settings would otherwise be dropped in silence.
func onlyDocument(r io.Reader) (only map[string]yaml.Node, err error) {
	for decoder := yaml.NewDecoder(r); ; {
		var next map[string]yaml.Node
		switch err := decoder.Decode(&next); {
		case errors.Is(err, io.EOF):
			return only, nil
		case err != nil && strings.Contains(err.Error(), "unknown anchor"): // The message would quote what may be a password.
			return nil, errors.New("a value starts with * and names no anchor; put it in quotes")
		case err != nil:
			return nil, err
		case next != nil && only != nil:
			return nil, errors.New(`it has more than one document; remove the "---" between them`)
		case next != nil:
			only = next
		}
	}
}

// Resolve makes the names that a file gives relative to that file.
func Resolve(path string, names ...*string) {
	for _, name := range names {
		if *name != "" && !filepath.IsAbs(*name) {
			*name = filepath.Join(filepath.Dir(path), *name)
		}
	}
}

// CheckBrokerHost checks the form of brokerHost.
func CheckBrokerHost(address string) error {
	if strings.Contains(address, "@") { // Not quoted, since it would be logged.
		return errors.New("brokerHost must be host:port; credentials have keys of their own, such as username and password")
	}
	if host, port, err := net.SplitHostPort(address); err != nil || host == "" || port == "" || strings.Contains(address, "/") {
		return fmt.Errorf("brokerHost is %q; it must be host:port, without a scheme", address)
	}
	return nil
}
