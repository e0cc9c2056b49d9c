package identity

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
)

var joinBackoff = wait.Backoff{Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.5, Cap: 30 * time.Second, Steps: math.MaxInt32}

func hashOf(token trust.Token) string {
	sum := sha256.Sum256([]byte(token.Secret))
	return hex.EncodeToString(sum[:])
}

// IsFrom reports whether the identity is the one that a token has brought.
func (id *Identity) IsFrom(token trust.Token) bool {
	return id != nil && id.file.Load().Token == hashOf(token)
}

// Join enrols the agent with new keys, and stores the result for [Open]. It waits for a hub that cannot be reached.
func Join(ctx context.Context, stateDir, cluster string, token trust.Token, logger *slog.Logger) error {
	dir := filepath.Join(stateDir, folder)
	f, err := keysForJoining(filepath.Join(dir, joiningFile), token)
	if err != nil {
		return err
	}
	request := v1alpha1.JoinRequest{Secret: token.Secret, Cluster: cluster}
	if request.CredentialsRequest, err = f.Request(); err != nil {
		return err
	}
	var credentials v1alpha1.Credentials
	for backoff, reported := joinBackoff, ""; ; {
		err := post(ctx, token.API, token.Pins, "/join", request, &credentials)
		if err == nil {
			break
		}
		if ctx.Err() != nil || errors.Is(err, pki.ErrNotPinned) || errors.As(err, new(refusal)) {
			return fmt.Errorf("cannot join %s: %w", token.API, err)
		} else if err.Error() != reported {
			reported = err.Error()
			logger.Warn("cannot reach the hub to join it; trying again", "error", err)
		}
		select {
		case <-time.After(backoff.Step()):
		case <-ctx.Done():
		}
	}
	if credentials.Grant == nil || checkGrant(*credentials.Grant) != nil {
		return fmt.Errorf("%s has answered without a grant", token.API)
	}
	f.Grant, f.Broker = *credentials.Grant, &credentials
	f.Grant.API = token.API // That one is known to work from here.
	credentials.Grant, credentials.Certificate, credentials.WebSocket = nil, nil, credentials.WebSocket || token.WebSocket
	if _, err := newIdentity(dir, f); err != nil {
		return err
	}
	logger.Info("agent has joined the hub", "cluster", cluster, "hub", token.API)
	return os.Remove(filepath.Join(dir, joiningFile))
}

// keysForJoining stores them before the token is used, since only their holder can ask again if the answer is lost.
func keysForJoining(path string, token trust.Token) (File, error) {
	f, err := readFile(path)
	if err == nil && f.Token == hashOf(token) {
		return f, nil
	}
	if f, err = NewFile(); err == nil {
		f.Token = hashOf(token)
		err = keep(path, f.Encode())
	}
	if err != nil {
		return f, fmt.Errorf("--state-dir: %w", err)
	}
	return f, nil
}
