package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/internal/agent/inbox"
	"github.com/spokewire/spokewire/internal/replay"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/pkg/transport"
	"github.com/spokewire/spokewire/test/fixture"
)

// agent has an inbox in memory, and a real journal.
type agent struct {
	*Journal
	t    *testing.T
	held map[inbox.Key]*inbox.Entry
	log  bytes.Buffer
}

func newAgent(t *testing.T) *agent {
	a := &agent{t: t, held: map[inbox.Key]*inbox.Entry{}}
	a.Journal = New(Config{
		StateDir: t.TempDir(), MaxBytes: MinBytes, Cluster: fixture.Cluster, ClientID: "agent",
		Held: func(k inbox.Key) *inbox.Entry { return a.held[k] }, Logger: slog.New(slog.NewTextHandler(&a.log, nil)),
	})
	return a
}

func (a *agent) receive(spec bundle.Spec) {
	e, err := codec.Encode(codec.Spec{Spec: spec})
	require.NoError(a.t, err)
	var namesake inbox.Key
	for k, entry := range a.held {
		if entry.Spec.ID == spec.ID {
			namesake = k
		}
	}
	d := inbox.Decide(a.held[inbox.KeyOf(spec.Header)], spec, namesake != "")
	a.Decided(transport.Message{Topic: "sources/" + spec.Source + "/clusters/edge1/sourceevents", Event: e}, d, namesake)
	if d.Verdict == inbox.Accepted {
		a.held[inbox.KeyOf(spec.Header)] = &d.After
		a.Reported(bundle.Status{Header: spec.Header, Work: fixture.Status("Applied", "")})
	}
}

// flush is one run of the journal, which writes what is waiting.
func (a *agent) flush() {
	stopped, stop := context.WithCancel(a.t.Context())
	stop()
	a.Run(stopped)
}

func (a *agent) text() string {
	a.flush()
	snapshot, err := Open(a.config.StateDir)
	require.NoError(a.t, err)
	defer snapshot.Close()
	var text strings.Builder
	_, err = snapshot.WriteTo(&text)
	require.NoError(a.t, err)
	return text.String()
}

func (a *agent) replay() (steps []replay.Step) {
	var out bytes.Buffer
	require.NoError(a.t, replay.Run(a.t.Context(), strings.NewReader(a.text()), replay.Options{}, replay.JSON(&out)))
	require.NoError(a.t, json.Unmarshal(out.Bytes(), &struct{ Events *[]replay.Step }{&steps}))
	return steps
}

func (a *agent) path(number int) string {
	return pathOf(filepath.Join(a.config.StateDir, dirName), number)
}

func (a *agent) diskBytes() (total int) {
	paths, _ := filepath.Glob(filepath.Join(a.config.StateDir, dirName, "*"+suffix))
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(a.t, err)
		total += len(text)
	}
	return total
}

func version(name string, n int32, value string) bundle.Spec {
	return fixture.Spec(name, n, fixture.Work("", fixture.ConfigMap("n", "a", value)))
}

func TestWhatRotationLeavesReplaysToTheAgentsVerdicts(t *testing.T) {
	a, random := newAgent(t), rand.New(rand.NewPCG(6, 6))
	seen := map[inbox.Verdict]bool{}
	for round := range int32(8) {
		for range 40 {
			n := random.IntN(12)
			size := []int{1, 2, 2, 2, MinBytes / 8}[random.IntN(5)]
			spec := version(fmt.Sprint("shop-", n), round+random.Int32N(3), strings.Repeat("x", size))
			switch random.IntN(12) {
			case 0:
				spec = fixture.Delete(spec.Name, spec.Version)
			case 1:
				spec = fixture.Delete(spec.Name, spec.Version)
				spec.Source, spec.Name = "other", ""
			}
			if n%2 == 0 {
				spec.Annotations = nil // As from a stock source.
			}
			a.receive(spec)
		}
		for _, step := range a.replay() {
			seen[step.Verdict] = true
			for _, anomaly := range step.Anomalies {
				require.NotEqual(t, replay.VerdictDiffers, anomaly.Type, "round %d: %+v", round, step)
			}
		}
		require.LessOrEqual(t, a.diskBytes(), MinBytes)
	}
	assert.NoFileExists(t, a.path(1))
	assert.Greater(t, a.diskBytes(), MinBytes/2)
	for _, verdict := range []inbox.Verdict{inbox.Accepted, inbox.Duplicate, inbox.Stale, inbox.AfterDelete, inbox.Ignored} {
		assert.True(t, seen[verdict], verdict)
	}
}

func TestAnEventLargerThanTheJournalKeepsItsVerdict(t *testing.T) {
	a := newAgent(t)
	a.receive(version("shop", 1, strings.Repeat("x", 2*MinBytes)))
	assert.Equal(t, inbox.Accepted, a.replay()[1].Verdict)
	assert.Less(t, a.diskBytes(), MinBytes)
}

func TestATornLineIsLeftOutAndThenWrittenOver(t *testing.T) {
	a := newAgent(t)
	a.receive(version("shop", 1, "a"))
	whole := a.text()
	require.NoError(t, os.WriteFile(a.path(1), []byte(whole+`{"specversion":"1.`), 0o600))
	assert.Equal(t, whole, a.text())

	a.receive(version("shop", 1, "a"))
	steps := a.replay()
	assert.Equal(t, inbox.Duplicate, steps[len(steps)-1].Verdict)
}

func TestAJournalThatCannotWriteSaysSoOnceAndMarksTheGap(t *testing.T) {
	a := newAgent(t)
	w, blocker := newWriter(a.config), filepath.Join(a.config.StateDir, dirName)
	defer w.files.close()
	require.NoError(t, os.WriteFile(blocker, nil, 0o600))
	deed := item{line: noteOn(bundle.Header{}, "io.spokewire.agent.applied", "")}
	w.write(deed)
	w.write(deed)
	assert.Equal(t, 1, strings.Count(a.log.String(), "cannot write the journal"))

	require.NoError(t, os.Remove(blocker))
	w.write(deed)
	assert.Regexp(t, `^.*header.*\n.*gap.*2 events were not written.*\n.*applied.*\n$`, a.text())
}

func TestAnOutageIsOneLine(t *testing.T) {
	a := newAgent(t)
	for range 2 {
		a.Connected()
		a.Disconnected(errors.New("gone"))
		a.Disconnected(errors.New("refused"))
	}
	assert.Equal(t, 2, strings.Count(a.text(), "disconnected"))
}

func TestASecretHasOneTokenAcrossRuns(t *testing.T) {
	a := newAgent(t)
	secret := fixture.Spec("shop", 1, fixture.Work("", `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}`))
	for range 2 {
		a.receive(secret)
		a.flush()
	}
	tokens := regexp.MustCompile(`"password":"\w+"`).FindAllString(a.text(), -1)
	require.Len(t, tokens, 3, "the spec, what was held, and the resend")
	assert.Equal(t, []string{tokens[0], tokens[0]}, tokens[1:])
	assert.NotContains(t, a.text(), "hunter2")

	a.config.KeepSecrets = true
	a.receive(secret)
	assert.Contains(t, a.text(), "hunter2")
}

func TestWithoutASizeNothingIsWritten(t *testing.T) {
	a := newAgent(t)
	a.config.MaxBytes = 0
	a.receive(version("shop", 1, "a"))
	a.flush()
	assert.NoDirExists(t, filepath.Join(a.config.StateDir, dirName))
	_, err := Open(a.config.StateDir)
	assert.ErrorContains(t, err, "has no journal")
}
