package enrolment

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// Channel returns the hub's side of an enrolment.
func (k *Keys) Channel(r store.Registration) trust.Channel {
	return trust.Channel{Enrolment: r.ID, Own: k.Own, Peers: r.PublicKeys()}
}

// Authenticate returns the cluster that a verified certificate speaks for. Its errors are for the agent.
func (o *Office) Authenticate(ctx context.Context, cert *x509.Certificate) (string, error) {
	subject := pki.SubjectOf(cert)
	if subject.Role != pki.Cluster {
		return "", errors.New(`this certificate is not from "hub cluster add"`)
	} else if !o.Keys().Authorities.Include(cert) {
		return "", errors.New("the CA of this certificate was retired")
	}
	r, err := o.Store.Registration(ctx, subject.Name)
	const cure = `; get new credentials with "hub token create" or "hub cluster add"`
	switch {
	case err != nil && !apierrors.IsNotFound(err):
		return "", err
	case subjectOf(r) == subject && r.IsOpen():
		return subject.Name, nil
	case r.Succeeds(subject.UID):
		return "", fmt.Errorf("these credentials of cluster %q were revoked"+cure, subject.Name)
	}
	return "", fmt.Errorf("cluster %q was removed"+cure, subject.Name)
}

// WantsRenewal reports whether an agent that is heard should be prompted for a [trust.Renewal].
func (o *Office) WantsRenewal(a store.Agent) bool {
	return a.Spare || a.KeysRevision != o.Keys().Revision || a.IsDue(time.Now())
}

// Renew answers an agent's signed [trust.Renewal] with a signed [trust.Renewed].
func (o *Office) Renew(ctx context.Context, cluster string, signed event.Event) (none event.Event, _ error) {
	keys, err := o.reload(ctx)
	if err != nil {
		return none, err
	}
	r, err := o.Store.Registration(ctx, cluster)
	if err != nil && !apierrors.IsNotFound(err) {
		return none, err
	}
	channel, address := keys.Channel(r), transport.Address{Source: o.Store.Source(), Cluster: cluster}
	e, peer, err := channel.Open(address, signed)
	var request trust.Renewal
	if err != nil || e.Type() != trust.RenewalType || json.Unmarshal(e.Data(), &request) != nil { // Anyone may ask, so all of these get one answer.
		return none, apierrors.NewUnauthorized(`the hub does not know this agent's key: its cluster was revoked or removed; enrol it again with "hub token create"`)
	}
	renewed, err := o.renew(ctx, keys, r, r.Agents[peer], request)
	if err != nil {
		return none, err
	}
	if e, err = trust.NewEvent(trust.RenewedType, address.Source, renewed); err != nil {
		return none, err
	}
	return channel.Protect(address, e)
}

// renew gives a certificate a later end only when that is due, so that an agent cannot fill the log by asking.
func (o *Office) renew(ctx context.Context, keys *Keys, r store.Registration, before store.Agent, request trust.Renewal) (none trust.Renewed, _ error) {
	now, after := time.Now(), before
	after.Spare = false
	// A restored hub may not know of the certificate that the agent has.
	hasExpired := o.UsesTLS && before.HasExpired(now) && !keys.Authorities.Vouch(request.Certificate, subjectOf(r))
	if hasExpired && now.After(r.ReadmittedUntil) {
		return none, apierrors.NewUnauthorized(fmt.Sprintf(`the certificate expired at %s; if the site is in good hands, run "hub cluster readmit %s"`,
			before.Expires.Format(time.RFC3339), r.Cluster))
	}
	tlsKey, err := o.keyToCertify(request.CertificateRequest)
	if err != nil {
		return none, err
	}
	if before.IsDue(now) || before.Expires.IsZero() || !o.UsesTLS {
		after.Validity = o.newValidity(keys)
	}
	if request.KeysRevision == keys.Revision {
		after.KeysRevision = keys.Revision
	}
	if before.Spare || after.KeysRevision != before.KeysRevision || !after.Expires.Equal(before.Expires) {
		if err := o.Store.Renew(ctx, r, after, hasExpired); err != nil {
			return none, err
		}
		o.Logger.Info("credentials renewed", "cluster", r.Cluster, "readmitted", hasExpired)
	}
	grant, err := o.grant(keys, r, tlsKey, after.Validity)
	return trust.Renewed{Nonce: request.Nonce, Grant: grant}, err
}
