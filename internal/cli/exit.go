package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"

	"github.com/spokewire/spokewire/internal/process"
)

const detailedExitFlag = "detailed-exit-codes"

// The codes of --detailed-exit-codes. A Go program that crashes exits with 2.
const (
	exitDifferences = 3 + iota
	exitTimedOut
	exitUnreachable
	exitUnconfirmed
)

var (
	// errDifferences is no failure, and shows only in the exit code.
	errDifferences = errors.New("there are differences")
	errTimedOut    = errors.New("timed out")
	errUnconfirmed = errors.New("nothing was deleted")
)

// exitError turns what a command returns into what the program ends with.
func (c *client) exitError(err error) error {
	code := 0
	_, untrusted := errors.AsType[x509.UnknownAuthorityError](err)
	switch unreachable, ok := errors.AsType[*url.Error](err); {
	case ok && untrusted:
		code, err = exitUnreachable, fmt.Errorf(`cannot trust the hub at %s: %w; the kubeconfig is another hub's, or from before "hub keys rotate"`, c.host, unreachable.Err)
	case ok && !errors.Is(err, context.Canceled):
		code, err = exitUnreachable, fmt.Errorf(`cannot reach the hub at %s: %w; is "hub serve" running?`, c.host, unreachable.Err)
	case errors.Is(err, errDifferences):
		code, err = exitDifferences, nil
	case errors.Is(err, errTimedOut):
		code = exitTimedOut
	case errors.Is(err, errUnconfirmed):
		code = exitUnconfirmed
	}
	if code != 0 && c.detailedExit {
		return &process.ExitError{Code: code, Err: err}
	}
	return err
}
