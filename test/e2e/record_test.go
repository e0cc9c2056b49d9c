package e2e

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/pkg/transport/nats"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
	"github.com/spokewire/spokewire/test/testenv/natsenv"
)

// withoutHub lets a site run the commands that need none.
func (s *site) withoutHub() *site {
	s.hub = testenv.NewHub(binDir, s.dir, "")
	return s
}

// recorder is a running "hub record".
type recorder struct {
	t      testing.TB
	cmd    *exec.Cmd
	stderr *bufio.Reader
	path   string
}

// record returns once the recorder is subscribed.
func (s *site) record(flags ...string) *recorder {
	s.t.Helper()
	r := &recorder{t: s.t, path: filepath.Join(s.t.TempDir(), "recording.jsonl")}
	r.cmd = s.hub.Command(s.t.Context(), append([]string{"record", "-o", r.path}, flags...)...)
	stderr, err := r.cmd.StderrPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, r.cmd.Start())
	r.stderr = bufio.NewReader(stderr)
	said, _ := r.stderr.ReadString('\n')
	require.Contains(s.t, said, "Subscribed")
	return r
}

func (r *recorder) await(pattern string) (text string) {
	r.t.Helper()
	testenv.Eventually(r.t, func(c *assert.CollectT) {
		content, _ := os.ReadFile(r.path)
		text = string(content)
		assert.Regexp(c, pattern, text)
	})
	return text
}

func (r *recorder) stop() {
	r.t.Helper()
	require.NoError(r.t, r.cmd.Process.Signal(syscall.SIGINT))
	said, _ := io.ReadAll(r.stderr)
	require.NoError(r.t, r.cmd.Wait(), "%s", said)
}

func TestTheEmbeddedBrokerIsRecordedThroughTheHubAndItsRestart(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	refused := filepath.Join(s.dir, "refused.jsonl")
	_, err := s.try("record", "--broker-config", s.agentConfig(), "-o", refused)
	require.ErrorContains(t, err, "the broker refused a subscription")
	assert.NoFileExists(t, refused)

	r := s.record("--cluster", fixture.Cluster)
	_, err = s.try("record", "-o", r.path)
	require.ErrorContains(t, err, "exists")
	long := strings.Repeat("travels in chunks ", 10_000)
	s.applyAndWait(s.ConfigMap("a", long), s.Manifest("v1 Secret", "s", "stringData: {password: hunter2}"))
	assert.Contains(t, r.await(`"type":"Applied"`), long)
	require.NoError(t, s.hub.Stop())
	s.start(s.hub.Process)
	r.await(`recording\.gap`)
	s.delete("--wait")
	assert.NotContains(t, r.await(`"type":"Deleted"`), "hunter2")
	r.stop()

	info, err := os.Stat(r.path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())
	exported := s.file("export.jsonl", s.run("log", "export", "--cluster", fixture.Cluster))
	for _, path := range []string{r.path, exported} {
		assert.Regexp(t, `(?s)shop v1 +spec +accepted.*shop v2 +delete +accepted.*shop +2 +deleted.*Anomalies: 0`, s.run("replay", path))
	}
}

func TestARecorderOnNATSTakesNothingFromASharedGroupAndMarksAnOutage(t *testing.T) {
	t.Parallel()
	s, address := (&site{t: t, dir: t.TempDir()}).withoutHub(), testenv.FreeAddress()
	const shared = "$share/hubs/sources/hub/clusters/+/agentevents"
	path := s.file("nats.yaml", "brokerHost: "+address+"\ntopics: {sourceEvents: sources/hub/clusters/+/sourceevents, agentEvents: "+shared+"}")
	flags := []string{"--broker-driver", "nats", "--broker-config", path}
	_, err := s.try(append([]string{"record", "-o", "-"}, flags...)...)
	require.ErrorContains(t, err, "connection refused")

	stopServer := natsenv.Start(t, address, func(*natsserver.Options) {})
	r := s.record(flags...)
	config, err := nats.LoadConfig(path)
	require.NoError(t, err)
	client, err := nats.New(config, nats.Options{ClientID: "member", Logger: testenv.Logger(t)})
	require.NoError(t, err)
	member := testenv.Subscribe(t, client, transport.Subscription{Filters: []string{shared}})
	for range 20 {
		e, err := codec.Encode(codec.SpecResync{Agent: "agent", Cluster: fixture.Cluster})
		require.NoError(t, err)
		require.NoError(t, member.Publish(t.Context(), statusTopic, e))
		assert.Equal(t, e.ID(), testenv.Receive(t, member.Messages).Event.ID())
		r.await(e.ID())
	}
	stopServer()
	natsenv.Start(t, address, func(*natsserver.Options) {})
	r.await(`recording\.gap`)
	r.stop()
	assert.Contains(t, s.run(append([]string{"record", "-o", "-", "--duration", "1ms"}, flags...)...), "recording.header")
}
