package contract

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	natsgo "github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/nats"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/natsenv"
)

// plainNATS starts a server without TLS.
func plainNATS(t *testing.T, configure func(*server.Options)) nats.Config {
	t.Helper()
	config := nats.Config{BrokerHost: testenv.FreeAddress()}
	natsenv.Start(t, config.BrokerHost, configure)
	return config
}

func connectNATS(t *testing.T, config nats.Config, filters ...string) *testenv.Peer {
	t.Helper()
	client, err := nats.New(config, nats.Options{ClientID: "client", Logger: testenv.Logger(t)})
	require.NoError(t, err)
	return testenv.Subscribe(t, client, transport.Subscription{Filters: filters})
}

func natsComplaint(t *testing.T, config nats.Config, filters ...string) string {
	t.Helper()
	return firstLogged(t, func(logger *slog.Logger) (transport.Transport, error) {
		return nats.New(config, nats.Options{ClientID: "client", Logger: logger})
	}, filters...)
}

func TestNATSEventsAreStructuredAndOthersGarbageIsReported(t *testing.T) {
	const subject = "sources.hub.clusters.edge1.sourceevents"
	config := plainNATS(t, func(*server.Options) {})
	peer := connectNATS(t, config, topic)
	raw, err := natsgo.Connect(config.BrokerHost)
	require.NoError(t, err)
	defer raw.Close()
	require.NoError(t, raw.Publish(subject, []byte("\xff")))
	require.Error(t, testenv.Receive(t, peer.Messages).Err)

	received := make(chan *natsgo.Msg, 1)
	_, err = raw.ChanSubscribe(subject, received)
	require.NoError(t, err)
	require.NoError(t, raw.Flush())
	e := newEvent("1")
	e.SetExtension("resourceversion", 7)
	require.NoError(t, e.SetData("application/json", json.RawMessage(`{"a":1}`)))
	require.NoError(t, peer.Publish(t.Context(), topic, e))
	assert.JSONEq(t, `{"specversion":"1.0","id":"1","source":"hub","type":"com.example.test","resourceversion":7,"datacontenttype":"application/json","data":{"a":1}}`,
		string(testenv.Receive(t, received).Data))
}

func TestASharedFilterIsAQueueGroup(t *testing.T) {
	config := plainNATS(t, func(*server.Options) {})
	sender := connectNATS(t, config)
	members := []*testenv.Peer{connectNATS(t, config, "$share/hubs/work/+", "end"), connectNATS(t, config, "$share/hubs/work/+", "end")}
	const sent = 20
	for range sent {
		require.NoError(t, sender.Publish(t.Context(), "work/a", newEvent("1")))
	}
	require.NoError(t, sender.Publish(t.Context(), "end", newEvent("1")))
	received := 0
	for _, member := range members {
		for testenv.Receive(t, member.Messages).Topic != "end" {
			received++
		}
	}
	assert.Equal(t, sent, received)
}

func TestANATSServersLimitsAndRefusalsAreReported(t *testing.T) {
	only := &server.SubjectPermission{Allow: []string{"sources.>"}}
	config := plainNATS(t, func(o *server.Options) {
		o.MaxPayload = 1024
		o.Users = []*server.User{{Username: "edge1", Password: "secret", Permissions: &server.Permissions{Publish: only, Subscribe: only}}}
	})
	config.Username, config.Password = "edge1", "secret"
	assert.Contains(t, natsComplaint(t, config, "forbidden"), "Permissions Violation")

	peer := connectNATS(t, config, topic)
	large := newEvent("large")
	large.DataEncoded = make([]byte, 1024)
	require.ErrorIs(t, peer.Publish(t.Context(), topic, large), transport.ErrTooLarge)
	require.ErrorIs(t, peer.Publish(t.Context(), "sources/a.b", newEvent("dot")), transport.ErrInvalid)
	for range 2 {
		require.ErrorContains(t, peer.Publish(t.Context(), "forbidden", newEvent("1")), "Permissions Violation")
	}
	requireDelivery(t, peer, peer)
	assert.Empty(t, peer.Connects)

	config.UseTLS = true
	assert.Contains(t, natsComplaint(t, config), "secure connection")
}

func TestANATSReceiverThatFallsFarBehindStartsOver(t *testing.T) {
	config := plainNATS(t, func(o *server.Options) { o.MaxPending = 1 << 30 })
	receiver := connectNATS(t, config, "flood")
	raw, err := natsgo.Connect(config.BrokerHost)
	require.NoError(t, err)
	defer raw.Close()
	for range 6 {
		require.NoError(t, raw.Publish("flood", make([]byte, 16<<20)))
	}
	testenv.Receive(t, receiver.Connects)
}

// issueNATSUser returns an operator's key, a resolver that knows its one account, and a user's credentials file.
func issueNATSUser(t *testing.T) (operatorKey string, resolver *server.MemAccResolver, file string) {
	t.Helper()
	create := func(kind nkeys.PrefixByte) (nkeys.KeyPair, string) {
		pair, err := nkeys.CreatePair(kind)
		require.NoError(t, err)
		public, err := pair.PublicKey()
		require.NoError(t, err)
		return pair, public
	}
	operator, operatorKey := create(nkeys.PrefixByteOperator)
	account, accountKey := create(nkeys.PrefixByteAccount)
	user, userKey := create(nkeys.PrefixByteUser)
	accountJWT, err := jwt.NewAccountClaims(accountKey).Encode(operator)
	require.NoError(t, err)
	resolver = &server.MemAccResolver{}
	require.NoError(t, resolver.Store(accountKey, accountJWT))
	userJWT, err := jwt.NewUserClaims(userKey).Encode(account)
	require.NoError(t, err)
	seed, err := user.Seed()
	require.NoError(t, err)
	text, err := jwt.FormatUserConfig(userJWT, seed)
	require.NoError(t, err)
	file = filepath.Join(t.TempDir(), "user.creds")
	require.NoError(t, os.WriteFile(file, text, 0o600))
	return operatorKey, resolver, file
}

func TestEachKindOfNATSCredentialsLetsAClientIn(t *testing.T) {
	operatorKey, resolver, file := issueNATSUser(t)
	for name, tc := range map[string]struct {
		server func(*server.Options)
		client nats.Config
	}{
		"password": {func(o *server.Options) { o.Username, o.Password = "edge1", "secret" }, nats.Config{Username: "edge1", Password: "secret"}},
		"token":    {func(o *server.Options) { o.Authorization = "secret" }, nats.Config{Token: "secret"}},
		"file":     {func(o *server.Options) { o.TrustedKeys, o.AccountResolver = []string{operatorKey}, resolver }, nats.Config{CredentialsFile: file}},
	} {
		t.Run(name, func(t *testing.T) {
			anonymous := plainNATS(t, tc.server)
			assert.Contains(t, natsComplaint(t, anonymous), "check its credentials")
			tc.client.BrokerHost = anonymous.BrokerHost
			peer := connectNATS(t, tc.client, topic)
			requireDelivery(t, peer, peer)
		})
	}
}
