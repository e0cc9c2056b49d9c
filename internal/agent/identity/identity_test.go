package identity

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/internal/driver"
	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/internal/trust"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/mqtt"
	"github.com/spokewire/spokewire/test/testenv"
)

// enrolled returns an agent's file, and its hub's side of the channel.
func enrolled(t *testing.T) (File, trust.Channel) {
	t.Helper()
	f, err := NewFile()
	require.NoError(t, err)
	request, err := f.Request()
	require.NoError(t, err)
	hub, err := trust.KeysFrom(trust.NewSeed())
	require.NoError(t, err)
	f.Grant = v1alpha1.Grant{Cluster: "edge1", Source: "hub", Enrolment: "first", HubKeys: []v1alpha1.PublicKeys{hub.Public}, KeysRevision: 1}
	return f, trust.Channel{Enrolment: "first", Own: []*trust.Keys{hub}, Peers: []v1alpha1.PublicKeys{*request.Keys}}
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), FileName)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestTheStateKeepsRenewalsOfTheGivenIdentityOnly(t *testing.T) {
	state := t.TempDir()
	open := func(path string) *Identity {
		id, err := Open(state, "edge1", path, testenv.Logger(t))
		require.NoError(t, err)
		return id
	}
	f, _ := enrolled(t)
	given := write(t, append([]byte("\uFEFF"), bytes.ReplaceAll(f.Encode(), []byte("\n"), []byte("\r\n"))...))
	f.Grant.KeysRevision = 2
	require.NoError(t, open(given).adopt(f))
	assert.EqualValues(t, 2, open(given).Grant().KeysRevision)
	assert.Nil(t, open(""), "a configuration without keys has none")

	require.NoError(t, os.WriteFile(filepath.Join(state, folder, FileName), []byte("{"), 0o600))
	_, err := Open(state, "edge1", "", testenv.Logger(t))
	require.ErrorContains(t, err, "is damaged; remove it", "it may have been a token's, and then the agent must not go on without")
	require.NoError(t, open(given).adopt(f))
	other, _ := enrolled(t)
	assert.Equal(t, other.Grant, open(write(t, other.Encode())).Grant())
}

func TestAFileThatCannotBeUsedIsNamedAndNotQuoted(t *testing.T) {
	f, _ := enrolled(t)
	whole := string(f.Encode())
	for content, cause := range map[string]string{
		"": "is damaged", whole[:len(whole)/2]: "is damaged",
		strings.Replace(whole, `"format": 1`, `"format": 2`, 1): "format 2 is newer",
		strings.Replace(whole, `"hubKeys"`, `"none"`, 1):        "is damaged",
		strings.Replace(whole, `"edge1"`, `"edge2"`, 1):         `is for cluster "edge2"`,
	} {
		_, err := Open(t.TempDir(), "edge1", write(t, []byte(content)), testenv.Logger(t))
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "seed")
	}
}

func TestRenewalsReplaceNoCertificateOrCAOfTheOperators(t *testing.T) {
	f, _ := enrolled(t)
	authority := testenv.Authority(t)
	f.Grant.Certificate = []byte("the newest")
	earlier, _, err := authority.IssueClient(pki.Subject{Role: pki.Cluster, Name: "edge1"})
	require.NoError(t, err)
	own, _, err := authority.IssueClient(pki.Subject{Name: "edge1"})
	require.NoError(t, err)
	id, err := newIdentity(t.TempDir(), f)
	require.NoError(t, err)

	ours, operators := write(t, earlier), write(t, own)
	for given, want := range map[string]string{ours: id.path(clientFile), "": id.path(clientFile), operators: operators} {
		config := id.Renewing(driver.For(v1alpha1.Credentials{}, driver.Files{CA: "broker.crt", Cert: given})).Config.(mqtt.Config)
		assert.Equal(t, []string{want, "broker.crt"}, []string{config.ClientCertFile, config.CAFile})
	}
	assert.False(t, id.Renewing(driver.For(v1alpha1.Credentials{}, driver.Files{})).HasTLS())
}

// pipe is a broker that the test plays.
type pipe struct {
	down chan transport.Message
	up   chan event.Event
}

func (p pipe) Connected() bool { return true }

func (p pipe) Publish(_ context.Context, _ string, e event.Event) error {
	p.up <- e
	return nil
}

func (p pipe) Run(ctx context.Context, sub transport.Subscription) error {
	for {
		select {
		case m := <-p.down:
			sub.OnMessage(ctx, m)
		case <-ctx.Done():
			return nil
		}
	}
}

func TestABrokerCanNeitherBringBackAnOldGrantNorKeepAnAgentBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, hub := enrolled(t)
		id, err := InMemory(f)
		require.NoError(t, err)
		broker := pipe{make(chan transport.Message), make(chan event.Event, 1000)}
		guarded := id.Guard(broker, transport.DefaultTopics(), testenv.Logger(t), nil)
		testenv.Background(t, func(ctx context.Context) error { return guarded.Run(ctx, transport.Subscription{}) })
		signed := func(eventType string, payload any) transport.Message {
			e, err := trust.NewEvent(eventType, "hub", payload)
			require.NoError(t, err)
			e, err = hub.Protect(id.address(), e)
			require.NoError(t, err)
			return transport.Message{Topic: "sources/hub/clusters/edge1/sourceevents", Event: e}
		}
		grant := func(revision int64) transport.Message {
			var request trust.Renewal
			require.NoError(t, json.Unmarshal(testenv.Receive(t, broker.up).Data(), &request))
			f.Grant.KeysRevision = revision
			return signed(trust.RenewedType, trust.Renewed{Nonce: request.Nonce, Grant: f.Grant})
		}

		prompt := signed(trust.PromptType, nil)
		broker.down <- prompt
		second := grant(2)
		broker.down <- second
		broker.down <- grant(3)
		broker.down <- grant(3)
		synctest.Wait()
		broker.down <- second
		synctest.Wait()
		assert.EqualValues(t, 3, id.Grant().KeysRevision)

		for range 3600 {
			broker.down <- prompt
			time.Sleep(time.Second)
		}
		assert.Less(t, len(broker.up), 25)
	})
}
