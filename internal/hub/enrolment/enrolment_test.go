package enrolment_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	certutil "k8s.io/client-go/util/cert"

	"github.com/spokewire/spokewire/internal/agent/identity"
	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/hub/enrolment"
	"github.com/spokewire/spokewire/internal/hub/store/storetest"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const day = 24 * time.Hour

var admin = storetest.Admin

type office struct {
	*enrolment.Office
	t     *testing.T
	ctx   context.Context
	store storetest.Store
}

// inOffice runs a test on a clock of its own, so that a year takes no time.
func inOffice(t *testing.T, test func(*testing.T, office)) {
	synctest.Test(t, func(t *testing.T) {
		s := storetest.New(t)
		o, err := enrolment.New(t.Context(), enrolment.Config{
			Store: s.Store, FirstAuthority: testenv.Authority(t), API: "https://hub.example.com", UsesTLS: true,
			Broker: v1alpha1.Credentials{Topics: transport.DefaultTopics()}, Logger: slog.New(slog.DiscardHandler),
		})
		require.NoError(t, err)
		test(t, office{o, t, t.Context(), s})
	})
}

func (o office) token(cluster string) (secret, id string) {
	o.t.Helper()
	created, err := o.CreateToken(o.ctx, admin, v1alpha1.TokenRequest{Cluster: cluster, Seconds: 3600})
	require.NoError(o.t, err)
	token, err := trust.ParseToken(created.Token)
	require.NoError(o.t, err)
	return token.Secret, created.ID
}

type agent struct {
	office
	identity.File
	request v1alpha1.CredentialsRequest
}

func (o office) newAgent() *agent {
	f, err := identity.NewFile()
	require.NoError(o.t, err)
	request, err := f.Request()
	require.NoError(o.t, err)
	return &agent{o, f, request}
}

func (a *agent) join(secret, cluster string) error {
	credentials, err := a.Join(a.ctx, v1alpha1.JoinRequest{CredentialsRequest: a.request, Secret: secret, Cluster: cluster})
	if err == nil {
		a.Grant = *credentials.Grant
	}
	return err
}

func (o office) joined(cluster string) *agent {
	a := o.newAgent()
	secret, _ := o.token(cluster)
	require.NoError(o.t, a.join(secret, cluster))
	return a
}

func (a *agent) connect() error {
	certs, err := certutil.ParseCertsPEM(a.Grant.Certificate)
	require.NoError(a.t, err)
	_, err = a.Authenticate(a.ctx, certs[0])
	return err
}

func (a *agent) renew() error {
	keys, err := trust.KeysFrom(a.Seed)
	require.NoError(a.t, err)
	g := a.Grant
	channel, address := trust.Channel{Enrolment: g.Enrolment, Own: []*trust.Keys{keys}, Peers: g.HubKeys}, transport.Address{Source: g.Source, Cluster: g.Cluster}
	e, err := trust.NewEvent(trust.RenewalType, "agent", trust.Renewal{KeysRevision: g.KeysRevision, Certificate: g.Certificate, CertificateRequest: a.request.CertificateRequest})
	require.NoError(a.t, err)
	e, err = channel.Protect(address, e)
	require.NoError(a.t, err)
	if e, err = a.Renew(a.ctx, g.Cluster, e); err != nil {
		return err
	}
	var answer trust.Renewed
	e, _, err = channel.Open(address, e)
	require.NoError(a.t, errors.Join(err, json.Unmarshal(e.Data(), &answer)))
	a.Grant = answer.Grant
	return nil
}

func TestATokenEnrolsOneAgent(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		secret, _ := o.token("")
		var joining sync.WaitGroup
		var winner atomic.Pointer[agent]
		for _, name := range []string{"a", "b", "c", "d"} {
			a := o.newAgent()
			joining.Go(func() {
				if err := a.join(secret, name); err != nil {
					assert.ErrorContains(t, err, "already used")
				} else {
					assert.Nil(t, winner.Swap(a))
				}
			})
		}
		joining.Wait()
		a := winner.Load()
		name, events := a.Grant.Cluster, len(o.store.Events())
		require.NoError(t, a.connect())
		require.NoError(t, a.join(secret, name), "the answer may have been lost")
		assert.Len(t, o.store.Events(), events)
		require.ErrorContains(t, a.join(secret, "another"), "is for cluster "+name)
		require.ErrorContains(t, o.newAgent().join(secret, name), "already used")
		thief := o.newAgent()
		thief.request.Keys = a.request.Keys
		require.ErrorContains(t, thief.join(secret, name), "already used", "public keys are no proof")
		time.Sleep(time.Hour)
		require.ErrorContains(t, a.join(secret, name), "already used")
		for _, e := range o.store.Events() {
			assert.NotContains(t, string(e.Data), secret)
		}
	})
}

func TestATokenIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(o office, secret *string, id string){
		"is not one of this hub's": func(_ office, secret *string, _ string) { *secret += "x" },
		"has expired":              func(office, *string, string) { time.Sleep(time.Hour) },
		"is for cluster edge3":     func(o office, secret *string, _ string) { *secret, _ = o.token("edge3") },
		"only a token of":          func(o office, secret *string, _ string) { *secret, _ = o.token("") },
		"already enrolled":         func(o office, _ *string, _ string) { o.joined("edge2") },
		"by a restore":             func(o office, _ *string, _ string) { require.NoError(o.t, o.Store.RecordRestore(o.ctx, 1, time.Now())) },
		"was revoked": func(o office, _ *string, id string) {
			_, err := o.Store.RevokeToken(o.ctx, admin, id)
			require.NoError(o.t, err)
		},
		"with its cluster": func(o office, _ *string, _ string) {
			_, err := o.Store.Revoke(o.ctx, admin, "edge2")
			require.NoError(o.t, err)
		},
	} {
		inOffice(t, func(t *testing.T, o office) {
			secret, id := o.token("edge2")
			spoil(o, &secret, id)
			require.ErrorContains(t, o.newAgent().join(secret, "edge2"), cause)
		})
	}
}

func TestARefusedJoinLeavesItsTokenGood(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		stock := o.newAgent()
		secret, _ := o.token("")
		require.ErrorContains(t, stock.join(secret, fixture.Cluster), "only a token of")
		stock.request.Keys = nil
		_, err := o.Issue(o.ctx, admin, fixture.Cluster, stock.request)
		require.NoError(t, err)
		o.joined("taken")

		for name, cause := range map[string]string{
			fixture.Cluster: "already enrolled", "taken": "already enrolled",
			"a/b": "cannot be part of a topic", "+": "cannot be part of a topic", "#": "cannot be part of a topic", "-a": "RFC 1123", "": "cluster's name",
		} {
			require.ErrorContains(t, o.newAgent().join(secret, name), cause)
			if _, err := o.CreateToken(o.ctx, admin, v1alpha1.TokenRequest{Cluster: name, Seconds: 1}); name != "" {
				require.ErrorContains(t, err, cause)
			}
		}
		require.ErrorContains(t, stock.join(secret, "new"), "must bring keys")
		stock.request.Keys = &v1alpha1.PublicKeys{Signing: make([]byte, 32), Sealing: make([]byte, 65)}
		require.ErrorContains(t, stock.join(secret, "new"), "sealing key")
		require.NoError(t, o.newAgent().join(secret, "new"))
	})
}

func TestOnlyARevocationTakesKeysAway(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		first, stock := o.joined(fixture.Cluster), o.newAgent()
		_, err := o.Issue(o.ctx, admin, fixture.Cluster, o.newAgent().request)
		require.NoError(t, errors.Join(err, first.renew(), first.connect()))
		stock.request.Keys = nil
		_, err = o.Issue(o.ctx, admin, fixture.Cluster, stock.request)
		require.ErrorContains(t, err, "enrolled with keys")

		_, err = o.Store.Revoke(o.ctx, admin, fixture.Cluster)
		require.NoError(t, err)
		require.ErrorContains(t, o.Readmit(o.ctx, admin, fixture.Cluster, v1alpha1.Readmission{Seconds: 1}), "no key of its agent")
		require.NoError(t, o.joined(fixture.Cluster).connect())
		require.ErrorContains(t, first.connect(), "revoked")
		require.ErrorContains(t, first.renew(), "does not know this agent's key")
	})
}

func TestACertificateGetsALaterEndWhenItIsDueOrReadmitted(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		a := o.joined(fixture.Cluster)
		left := func() time.Duration { return time.Until(a.Grant.Expires) }
		events := len(o.store.Events())
		time.Sleep(100 * day)
		require.NoError(t, a.renew())
		assert.Equal(t, 265*day, left())
		assert.Len(t, o.store.Events(), events)
		time.Sleep(264 * day)
		require.NoError(t, a.renew())
		assert.Equal(t, 365*day, left())

		readmit := func() {
			require.NoError(t, o.Readmit(o.ctx, admin, fixture.Cluster, v1alpha1.Readmission{Seconds: 366 * 24 * 3600}))
		}
		readmit()
		time.Sleep(367 * day)
		require.ErrorContains(t, a.renew(), "hub cluster readmit edge1")
		readmit()
		require.NoError(t, a.renew())
		assert.Equal(t, 365*day, left())
		time.Sleep(365*day + time.Hour)
		require.ErrorContains(t, a.renew(), "hub cluster readmit edge1", "a readmission is good once")
	})
}

func TestAHubThatHasForgottenARenewalGoesByTheCertificate(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		a := o.joined(fixture.Cluster)
		backup, err := o.Store.Registration(o.ctx, fixture.Cluster)
		require.NoError(t, err)
		time.Sleep(300 * day)
		require.NoError(t, errors.Join(a.renew(), o.Store.Renew(o.ctx, backup, backup.Agents[0], false)))
		time.Sleep(300 * day)
		require.NoError(t, a.renew())
	})
}

func TestOldKeysAreRetiredOnlyOnceEveryClusterHasTheNew(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		near, away := o.joined("near"), o.joined("away")
		_, err := o.Retire(o.ctx, admin, true)
		require.ErrorContains(t, err, "hub keys rotate")
		for _, prepare := range []bool{true, false, false} {
			keys, err := o.Rotate(o.ctx, admin, prepare)
			require.NoError(t, errors.Join(err, near.renew(), near.renew()))
			require.Len(t, keys.Generations, 2)
			assert.Equal(t, !prepare, keys.Generations[1].Issues)
		}
		require.NoError(t, away.connect())
		for range 10 { // Credentials that no one uses neither stand in for the agent nor push it out.
			_, err := o.Issue(o.ctx, admin, "away", o.newAgent().request)
			require.NoError(t, err)
		}
		r, err := o.Store.Registration(o.ctx, "away")
		require.NoError(t, err)
		assert.Len(t, r.Agents, 8)
		assert.Equal(t, *away.request.Keys, r.Current().Keys)
		_, err = o.Retire(o.ctx, admin, false)
		require.ErrorContains(t, err, "1 cluster(s) do not hold the new keys yet, such as away")

		_, err = o.Retire(o.ctx, admin, true)
		require.NoError(t, errors.Join(err, near.connect(), near.renew()))
		assert.Len(t, near.Grant.HubKeys, 1)
		assert.NotEqual(t, away.Grant.HubKeys, near.Grant.HubKeys)
		require.ErrorContains(t, away.connect(), "retired")

		again, err := enrolment.New(o.ctx, o.Config)
		require.NoError(t, err)
		assert.Equal(t, near.Grant.HubCA, again.Keys().Authorities.PEM())
		audit, err := o.Store.Verify(o.ctx)
		require.NoError(t, err)
		assert.Zero(t, audit.Damage.Count+audit.Mismatches.Count, "%+v", audit)
		assert.Equal(t, o.Keys().Keyring, again.Keys().Keyring)
	})
}

func TestFirstKeysVoidTheCertificatesWithout(t *testing.T) {
	inOffice(t, func(t *testing.T, o office) {
		stock := o.newAgent()
		stock.request.Keys = nil
		credentials, err := o.Issue(o.ctx, admin, fixture.Cluster, stock.request)
		stock.Grant.Certificate = credentials.Certificate
		require.NoError(t, errors.Join(err, stock.connect()))
		keys, err := o.Rotate(o.ctx, admin, false)
		require.NoError(t, err)
		assert.Equal(t, []string{fixture.Cluster}, keys.Behind)
		_, err = o.Issue(o.ctx, admin, fixture.Cluster, o.newAgent().request)
		require.NoError(t, err)
		require.ErrorContains(t, stock.connect(), "revoked")
	})
}
