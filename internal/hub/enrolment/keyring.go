package enrolment

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
)

// followEvery bounds how often a busy log has the keyring read, and so how long a replica lags.
const followEvery = 500 * time.Millisecond

// Keys is one revision of the hub's keyring. In each list the first serves and signs, since every peer trusts it.
type Keys struct {
	store.Keyring
	Authorities pki.Authorities
	Own         []*trust.Keys
}

// Issuer returns the CA of new client certificates.
func (k *Keys) Issuer() *pki.Authority {
	if k.NextIssues {
		return k.Authorities[1]
	}
	return k.Authorities[0]
}

// Keys returns the keyring as it was last read.
func (o *Office) Keys() *Keys { return o.keys.Load() }

// reload returns the keyring as the log has it.
func (o *Office) reload(ctx context.Context) (*Keys, error) {
	ring, err := o.Store.Keyring(ctx)
	if known := o.Keys(); err != nil || (known != nil && known.Keyring == ring) {
		return known, err
	}
	o.loading.Lock()
	defer o.loading.Unlock()
	if ring, err = o.Store.Keyring(ctx); err != nil { // Or an older one might be stored last.
		return nil, err
	}
	keys := &Keys{Keyring: ring}
	if err = o.addGeneration(ctx, keys, ring.Current); err == nil && ring.Next != "" {
		err = o.addGeneration(ctx, keys, ring.Next)
	}
	if err != nil {
		return nil, fmt.Errorf("read the hub's keys: %w", err)
	}
	o.keys.Store(keys)
	return keys, nil
}

func (o *Office) addGeneration(ctx context.Context, to *Keys, hash string) (err error) {
	authority, g := o.FirstAuthority, store.Generation{Seed: o.Store.FirstSeed()}
	if hash != "" {
		if g, err = o.Store.Generation(ctx, hash); err != nil {
			return err
		} else if authority, err = pki.Parse(g.Authority); err != nil {
			return err
		}
	}
	own, err := trust.KeysFrom(g.Seed)
	to.Authorities, to.Own = append(to.Authorities, authority), append(to.Own, own)
	return err
}

// Follow keeps the keyring up to date until ctx ends, and calls changed for each revision after the given one.
func (o *Office) Follow(ctx context.Context, since *Keys, changed func(*Keys)) error {
	for ctx.Err() == nil {
		written := o.Store.Changed()
		keys, err := o.reload(ctx)
		if err == nil && keys.Keyring != since.Keyring {
			since = keys
			changed(keys)
		}
		if err == nil { // The replica's own log says that the database is away.
			await(ctx, written)
		}
		await(ctx, time.After(followEvery))
	}
	return nil
}

func await[T any](ctx context.Context, c <-chan T) {
	select {
	case <-c:
	case <-ctx.Done():
	}
}

// Rotate adds a next generation if there is none. Unless it only prepares, that issues the client certificates from now on.
func (o *Office) Rotate(ctx context.Context, r store.Request, prepare bool) (v1alpha1.HubKeys, error) {
	keys, err := o.reload(ctx)
	if err != nil {
		return v1alpha1.HubKeys{}, err
	}
	ring := keys.Keyring
	var next *store.Generation
	switch {
	case ring.Next == "":
		next = &store.Generation{Seed: trust.NewSeed()}
		if next.Authority, err = pki.Generate(); err != nil {
			return v1alpha1.HubKeys{}, err
		}
	case ring.NextIssues || prepare:
		return o.Describe(ctx)
	}
	ring.NextIssues = !prepare
	return o.change(ctx, r, ring, next)
}

// Retire drops the current generation for the next. Unless it is forced, it refuses to cut a cluster off.
func (o *Office) Retire(ctx context.Context, r store.Request, force bool) (v1alpha1.HubKeys, error) {
	keys, err := o.reload(ctx)
	if err != nil {
		return v1alpha1.HubKeys{}, err
	} else if !keys.NextIssues {
		return v1alpha1.HubKeys{}, conflict(`no keys are ready to take over; run "hub keys rotate" first`)
	}
	behind, err := o.behind(ctx, keys)
	if err != nil {
		return v1alpha1.HubKeys{}, err
	} else if len(behind) > 0 && !force {
		const named = 5
		return v1alpha1.HubKeys{}, conflict(fmt.Sprintf("%d cluster(s) do not hold the new keys yet, such as %s; wait for them, or cut them off with --force",
			len(behind), strings.Join(behind[:min(len(behind), named)], ", ")))
	}
	return o.change(ctx, r, store.Keyring{Revision: keys.Revision, Current: keys.Next}, nil)
}

func (o *Office) change(ctx context.Context, r store.Request, ring store.Keyring, next *store.Generation) (v1alpha1.HubKeys, error) {
	if err := o.Store.ChangeKeyring(ctx, r, ring, next); errors.Is(err, store.ErrOutdated) {
		return v1alpha1.HubKeys{}, conflict(`someone else has just changed the keys; see "hub keys list"`)
	} else if err != nil {
		return v1alpha1.HubKeys{}, err
	}
	o.Logger.Info("hub keys changed", "actor", r.Actor)
	return o.Describe(ctx)
}

// Describe says how a rotation stands.
func (o *Office) Describe(ctx context.Context) (v1alpha1.HubKeys, error) {
	keys, err := o.reload(ctx)
	if err != nil {
		return v1alpha1.HubKeys{}, err
	}
	shown := v1alpha1.HubKeys{Revision: keys.Revision, CA: keys.Authorities.PEM()}
	for _, a := range keys.Authorities {
		shown.Generations = append(shown.Generations, v1alpha1.KeyGeneration{Fingerprint: hex.EncodeToString(a.Pin()), Expires: a.Expires(), Issues: a == keys.Issuer()})
	}
	shown.Behind, err = o.behind(ctx, keys)
	return shown, err
}

func (o *Office) behind(ctx context.Context, keys *Keys) (names []string, _ error) {
	all, err := o.Store.Registrations(ctx)
	for _, r := range all {
		lacksKeys := len(r.Agents) > 0 && r.Current().KeysRevision != keys.Revision
		lacksCertificate := len(r.Agents) == 0 && r.Claimed && o.UsesTLS && r.KeylessRevision < keys.IssuerSince
		if lacksKeys || lacksCertificate {
			names = append(names, r.Cluster)
		}
	}
	return names, err
}

func conflict(message string) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: http.StatusConflict, Reason: metav1.StatusReasonConflict, Message: message}}
}
