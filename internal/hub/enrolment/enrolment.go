// Package enrolment gives agents their credentials, renews them, and rotates the hub's own keys.
//
// It keeps no state but the keyring, which it reads from the log, so any replica can answer.
package enrolment

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/hub/store"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
)

// DefaultLifetime is that of an agent's certificate. It is renewed after a third, so a site may be away for two thirds.
const DefaultLifetime = 365 * 24 * time.Hour

// Config is what an Office needs.
type Config struct {
	Store *store.Store
	// FirstAuthority is the CA that the hub began with.
	FirstAuthority *pki.Authority
	// API is the hub's URL.
	API string
	// Broker is what every agent's credentials have in common. Its topics have the source filled in.
	Broker  v1alpha1.Credentials
	UsesTLS bool
	// Lifetime defaults to DefaultLifetime.
	Lifetime time.Duration
	Logger   *slog.Logger
}

// Office is where agents get their credentials.
type Office struct {
	Config
	keys    atomic.Pointer[Keys]
	loading sync.Mutex
}

// New reads the keyring.
func New(ctx context.Context, config Config) (*Office, error) {
	config.Lifetime = cmp.Or(config.Lifetime, DefaultLifetime)
	o := &Office{Config: config}
	_, err := o.reload(ctx)
	return o, err
}

// Issue enrols an agent of a cluster on an operator's word.
func (o *Office) Issue(ctx context.Context, r store.Request, cluster string, request v1alpha1.CredentialsRequest) (v1alpha1.Credentials, error) {
	return o.enrol(ctx, cluster, request, func(a store.Agent, _ crypto.PublicKey) (store.Registration, error) {
		return o.Store.Enrol(ctx, r, cluster, a)
	})
}

// Join enrols one that has a token.
func (o *Office) Join(ctx context.Context, request v1alpha1.JoinRequest) (v1alpha1.Credentials, error) {
	if request.Keys == nil || request.Cluster == "" {
		return v1alpha1.Credentials{}, apierrors.NewBadRequest("an agent that joins must bring keys and its cluster's name")
	}
	return o.enrol(ctx, request.Cluster, request.CredentialsRequest, func(a store.Agent, tlsKey crypto.PublicKey) (store.Registration, error) {
		encoded, _ := x509.MarshalPKIXPublicKey(tlsKey) // It fails only for none.
		return o.Store.Join(ctx, request.Secret, request.Cluster, a, encoded)
	})
}

// recorder is also given the key that is about to be certified, or nil.
type recorder func(store.Agent, crypto.PublicKey) (store.Registration, error)

// enrol checks all that it can before it records. It never passes on the hub's own credentials for an external broker.
func (o *Office) enrol(ctx context.Context, cluster string, request v1alpha1.CredentialsRequest, record recorder) (none v1alpha1.Credentials, err error) {
	credentials := o.Broker
	if credentials.Topics, err = o.topicsOf(cluster, request.WebSocket); err != nil {
		return none, err
	}
	tlsKey, err := o.keyToCertify(request.CertificateRequest)
	if err != nil {
		return none, err
	}
	keys, err := o.reload(ctx)
	if err != nil {
		return none, err
	}
	a := store.Agent{KeysRevision: keys.Revision}
	if request.Keys != nil { // An agent without keys cannot renew, so its certificate has no end of its own.
		if err := trust.Check(*request.Keys); err != nil {
			return none, apierrors.NewBadRequest("keys: " + err.Error())
		}
		a.Keys, a.Validity = *request.Keys, o.newValidity(keys)
	}
	r, err := record(a, tlsKey)
	if err != nil {
		return none, err
	}
	grant, err := o.grant(keys, r, tlsKey, a.Validity)
	if credentials.Certificate = grant.Certificate; request.Keys != nil {
		credentials.Grant = &grant
	}
	if !credentials.External {
		credentials.BrokerCA = grant.HubCA
	}
	return credentials, err
}

// topicsOf fails unless the broker can serve a cluster.
func (o *Office) topicsOf(cluster string, byWebSocket bool) (transport.Topics, error) {
	if byWebSocket && driver.Name(o.Broker.Driver) == driver.NATS {
		return transport.Topics{}, apierrors.NewBadRequest("--websocket is for MQTT, and this hub uses NATS")
	}
	topics, err := o.Broker.Topics.For(transport.Address{Cluster: cluster})
	if err != nil {
		return topics, apierrors.NewBadRequest("the hub's topics do not cover this cluster: " + err.Error())
	}
	return topics, nil
}

// keyToCertify returns nil if the broker has no use for a certificate.
func (o *Office) keyToCertify(request []byte) (crypto.PublicKey, error) {
	if !o.UsesTLS {
		return nil, nil
	}
	key, err := pki.ReadRequest(request)
	if err != nil {
		return nil, apierrors.NewBadRequest("certificateRequest: " + err.Error())
	}
	return key, nil
}

func (o *Office) newValidity(keys *Keys) v1alpha1.Validity {
	if !o.UsesTLS {
		return v1alpha1.Validity{}
	}
	now := time.Now().UTC()
	lifetime := min(o.Lifetime, keys.Issuer().Expires().Sub(now))
	return v1alpha1.Validity{RenewAt: now.Add(lifetime / 3), Expires: now.Add(lifetime).Truncate(time.Second)}
}

func (o *Office) grant(keys *Keys, r store.Registration, tlsKey crypto.PublicKey, v v1alpha1.Validity) (g v1alpha1.Grant, err error) {
	g = v1alpha1.Grant{
		Cluster: r.Cluster, Source: o.Store.Source(), Enrolment: r.ID, API: o.API,
		HubCA: keys.Authorities.PEM(), KeysRevision: keys.Revision, EmbeddedBroker: !o.Broker.External, Validity: v,
	}
	for _, own := range keys.Own {
		g.HubKeys = append(g.HubKeys, own.Public)
	}
	if tlsKey != nil {
		g.Certificate, err = keys.Issuer().Certify(tlsKey, subjectOf(r), v.Expires)
	}
	return g, err
}

func subjectOf(r store.Registration) pki.Subject {
	return pki.Subject{Role: pki.Cluster, Name: r.Cluster, UID: r.ID}
}

// CreateToken returns a join token, which the hub cannot show again.
func (o *Office) CreateToken(ctx context.Context, r store.Request, want v1alpha1.TokenRequest) (none v1alpha1.Token, _ error) {
	if err := checkSeconds(want.Seconds); err != nil {
		return none, err
	} else if err := trust.CheckAPI(want.API); want.API != "" && err != nil {
		return none, apierrors.NewBadRequest("the hub's URL: " + err.Error())
	} else if _, err := o.topicsOf(want.Cluster, want.WebSocket); err != nil {
		return none, err
	}
	keys, err := o.reload(ctx)
	if err != nil {
		return none, err
	}
	token := trust.Token{API: cmp.Or(want.API, o.API), Secret: rand.Text(), Cluster: want.Cluster, WebSocket: want.WebSocket}
	for _, a := range keys.Authorities {
		token.Pins = append(token.Pins, a.Pin())
	}
	created, err := o.Store.CreateToken(ctx, r, want, token.Secret)
	created.Token, created.API = token.Encode(), token.API
	return created, err
}

// Readmit lets a cluster's agent renew a certificate that has expired.
func (o *Office) Readmit(ctx context.Context, r store.Request, cluster string, want v1alpha1.Readmission) error {
	err := checkSeconds(want.Seconds)
	if err == nil {
		_, err = o.Store.Readmit(ctx, r, cluster, time.Duration(want.Seconds)*time.Second)
	}
	return err
}

func checkSeconds(seconds int64) error {
	const year = 366 * 24 * 3600
	if seconds < 1 || seconds > year {
		return apierrors.NewBadRequest("the lifetime must be from a second to a year")
	}
	return nil
}
