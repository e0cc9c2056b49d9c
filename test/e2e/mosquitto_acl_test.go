package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

const aclFile = "pki/broker/spokewire.acl"

func specsOf(cluster string) string    { return "sources/hub/clusters/" + cluster + "/sourceevents" }
func statusesOf(cluster string) string { return "sources/hub/clusters/" + cluster + "/agentevents" }
func resyncsOf(cluster string) string  { return "clusters/" + cluster + "/agentbroadcast" }

const broadcastTopic = "sources/hub/sourcebroadcast"

// guardedSite is a hub and the agent of edge1, on a Mosquitto that is set up as docs/install.md says.
// The clusters edge2 and edge3 have credentials and no agent.
type guardedSite struct {
	*site
	roots *x509.CertPool
}

func newGuardedSite(t *testing.T) guardedSite {
	t.Helper()
	s, address := guardedSite{newSite(t), x509.NewCertPool()}, testenv.FreeAddress()
	s.bin = quickBinDir
	output, err := makeBrokerCertificates(t, address, s.dir+"/pki")
	require.NoError(t, err, output)
	brokerCA, config := readText(t, s.dir+"/pki/broker/ca.crt"), s.dir+"/pki/hub/mqtt.yaml"
	require.True(t, s.roots.AppendCertsFromPEM([]byte(brokerCA)))

	// The hub makes its CA at its first start, which so comes before the broker's.
	first := testenv.NewHub(s.bin, s.dir, config)
	require.NoError(t, first.Launch(t.Context()))
	t.Cleanup(first.Kill)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.FileExists(c, first.Kubeconfig) })
	require.NoError(t, first.Stop())

	s.file("pki/broker/clients.crt", brokerCA+readText(t, first.DataDir+"/ca.crt"))
	s.file(aclFile, readText(t, deployDir+"mosquitto/spokewire.acl"))
	s.mosquitto, err = testenv.StartSecureMosquitto(t.Context(), s.dir+"/pki/broker", address)
	require.NoError(t, err)
	t.Cleanup(s.mosquitto.Kill)
	s.startHub(config).startAgent()
	for _, name := range []string{"edge2", "edge3"} {
		s.run("cluster", "add", name, "--out", filepath.Join(s.dir, name))
	}
	return s
}

func makeBrokerCertificates(t *testing.T, args ...string) (string, error) {
	t.Helper()
	root, err := testenv.Root()
	require.NoError(t, err)
	cmd := exec.CommandContext(t.Context(), deployDir+"mosquitto/certificates.sh", args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":" + root + "/.tools/mosquitto/bin"} // That has an openssl.
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// connect uses the credentials in a folder.
func (s guardedSite) connect(t *testing.T, folder string, packet paho.Connect) *plainClient {
	t.Helper()
	c, err := dialPlain(t, s.mosquitto.TLSAddress, s.roots, certificateIn(t, filepath.Join(s.dir, folder)), packet)
	require.NoError(t, err)
	return c
}

func (s guardedSite) listen(t *testing.T, folder string, filters ...string) *plainClient {
	t.Helper()
	c := s.connect(t, folder, paho.Connect{ClientID: filepath.Base(folder)})
	c.subscribe(filters...)
	return c
}

func (s guardedSite) reloadACL(t *testing.T, acl string) {
	t.Helper()
	reloads := func() int { return strings.Count(s.mosquitto.Log(), "Reloading config") }
	before := reloads()
	s.file(aclFile, acl)
	require.NoError(t, s.mosquitto.Reload())
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Greater(c, reloads(), before) })
}

// Mosquitto handles one packet at a time, so whatever it let through comes before a later marker.
func TestTheShippedMosquittoKeepsClustersApart(t *testing.T) {
	t.Parallel()
	s := newGuardedSite(t)

	t.Run("the main job works, and another cluster reads none of it", func(t *testing.T) {
		other := s.listen(t, "edge2", specsOf("edge1"), statusesOf("edge1"), resyncsOf("edge1"), specsOf("+"), statusesOf("+"),
			"#", "sources/#", "+/+/+/+/+", "$SYS/#", "$share/a/"+specsOf("edge1"), "$share/b/"+statusesOf("+"), "$share/c/#")
		recorder := s.record("--broker-config", s.dir+"/pki/recorder/mqtt.yaml")
		s.applyAndWait(s.ConfigMap("a", "1"))
		recorder.await(`(?s)spec\.create_request.*status\.update_request`)
		recorder.stop()
		assert.Equal(t, map[string]string{"a": "1"}, s.Values())
		s.delete("--wait")
		assert.Empty(t, s.Values())
		s.run("apply", "-f", s.file("marker.yaml", s.ConfigMap("marker", "1")), "--name", "marker", "--cluster", "edge2")
		assert.Empty(t, other.before(specsOf("edge2")))
		assert.NotContains(t, s.mosquitto.Log(), "already connected")
	})

	// From here on, only what the test sends passes the broker.
	require.NoError(t, s.agent.Stop())
	admin, err := s.hub.Config()
	require.NoError(t, err)
	require.NoError(t, s.hub.Stop())

	t.Run("a client with no certificate, or with another CA's, is refused", func(t *testing.T) {
		cert, key, err := testenv.Authority(t).IssueClient(pki.Subject{Role: pki.Cluster, Name: fixture.Cluster})
		require.NoError(t, err)
		foreign, err := tls.X509KeyPair(cert, key)
		require.NoError(t, err)
		for _, certificate := range []tls.Certificate{{}, foreign} {
			_, err := dialPlain(t, s.mosquitto.TLSAddress, s.roots, certificate, paho.Connect{ClientID: "edge1", Username: "edge1", UsernameFlag: true})
			require.Error(t, err)
		}
		s.listen(t, "edge1")
	})

	t.Run("a cluster writes only its own statuses, whatever user it claims to be", func(t *testing.T) {
		all := s.listen(t, "pki/recorder", "#")
		for _, user := range []string{"", "edge1", "spokewire:hub"} {
			c := s.connect(t, "edge2", paho.Connect{ClientID: "edge2", Username: user, UsernameFlag: user != ""})
			for _, topic := range []string{statusesOf("edge1"), resyncsOf("edge1"), specsOf("edge1"), specsOf("edge2"), broadcastTopic, "other"} {
				require.ErrorContains(t, c.send(topic, "forged"), "not authorized", topic)
			}
			for _, topic := range []string{statusesOf("edge2"), resyncsOf("edge2")} {
				require.NoError(t, c.send(topic, "marker"))
				assert.Empty(t, all.before(topic))
			}
		}
	})

	t.Run("a will goes only to the cluster's own topic", func(t *testing.T) {
		all := s.listen(t, "pki/recorder", "#")
		for _, topic := range []string{statusesOf("edge1"), specsOf("edge1"), statusesOf("edge2")} {
			will := paho.Connect{ClientID: "edge2", WillMessage: &paho.WillMessage{Topic: topic, Payload: []byte("gone"), QoS: 1}}
			// Some versions refuse such a will at once, and some when it is due.
			if c, err := dialPlain(t, s.mosquitto.TLSAddress, s.roots, certificateIn(t, s.dir+"/edge2"), will); err == nil {
				require.NoError(t, c.Disconnect(&paho.Disconnect{ReasonCode: packets.DisconnectDisconnectWithWillMessage}))
			}
		}
		assert.Empty(t, all.before(statusesOf("edge2")))
	})

	t.Run("a cluster cannot end a connection by taking its client ID", func(t *testing.T) {
		hub, victim := s.listen(t, "pki/hub", statusesOf("+")), s.listen(t, "edge3")
		for _, id := range []string{"edge3", "hub", "spokewire:hub"} {
			s.connect(t, "edge2", paho.Connect{ClientID: id})
		}
		require.NoError(t, victim.send(statusesOf("edge3"), "marker"))
		assert.Empty(t, hub.before(statusesOf("edge3")))
	})

	t.Run("the admin's certificate and the recorder's write nothing", func(t *testing.T) {
		certificate, err := tls.X509KeyPair(admin.CertData, admin.KeyData)
		require.NoError(t, err)
		c, err := dialPlain(t, s.mosquitto.TLSAddress, s.roots, certificate, paho.Connect{ClientID: "admin"})
		require.NoError(t, err)
		for _, topic := range []string{statusesOf("admin"), specsOf("edge1")} {
			require.ErrorContains(t, c.send(topic, "forged"), "not authorized", topic)
		}
		assert.ErrorContains(t, s.listen(t, "pki/recorder").send(specsOf("edge1"), "forged"), "not authorized")
	})

	t.Run("a denied cluster is shut out on its live connection, and otherwise gets the broadcast", func(t *testing.T) {
		hub, c, acl := s.listen(t, "pki/hub"), s.listen(t, "edge2", "#"), readText(t, filepath.Join(s.dir, aclFile))
		s.reloadACL(t, acl+"\nuser edge2\ntopic deny #\n")
		require.ErrorContains(t, c.send(statusesOf("edge2"), "late"), "not authorized")
		require.NoError(t, hub.send(specsOf("edge2"), "secret"))
		s.reloadACL(t, acl)
		require.NoError(t, hub.send(broadcastTopic, "marker"))
		assert.Empty(t, c.before(broadcastTopic))
	})
}

func TestTheBrokersCertificatesNeedAnAddressAndANewFolder(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "pki")
	for _, address := range []string{"broker.example.com", "broker.example.com:", ":8883", "a b:8883", "tls://broker.example.com:8883"} {
		output, err := makeBrokerCertificates(t, address, dir)
		require.Error(t, err, address)
		assert.Contains(t, output, "usage:", address)
	}
	output, err := makeBrokerCertificates(t, "broker.example.com:8883", dir)
	require.NoError(t, err, output)
	_, err = makeBrokerCertificates(t, "other.example.com:8883", dir)
	require.Error(t, err)
	server, err := tls.LoadX509KeyPair(dir+"/broker/server.crt", dir+"/broker/server.key")
	require.NoError(t, err)
	assert.Equal(t, []string{"broker.example.com"}, server.Leaf.DNSNames)
}
