package replay

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	workv1 "open-cluster-management.io/api/work/v1"

	"github.com/spokewire/spokewire/internal/heartbeat"
	"github.com/spokewire/spokewire/internal/recording"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/pkg/codec"
	"github.com/spokewire/spokewire/test/fixture"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func lineOf(message codec.Message) recording.Line {
	e, err := codec.Encode(message)
	if err != nil {
		panic(err)
	}
	return recording.Line{Event: e}
}

func shop(version int32, value string) bundle.Spec {
	return fixture.Spec("shop", version, fixture.Work("", fixture.ConfigMap("n", "a", value)))
}

func spec(s bundle.Spec, edits ...func(*bundle.Spec)) recording.Line {
	for _, edit := range edits {
		edit(&s)
	}
	return lineOf(codec.Spec{Spec: s})
}

func stock(s *bundle.Spec) { s.Annotations = nil }

func status(h bundle.Header, condition string) recording.Line {
	return lineOf(codec.Status{Agent: "agent", Status: bundle.Status{Header: h, Work: fixture.Status(condition, "")}})
}

func answer(version int32) recording.Line { return status(shop(version, "").Header, "Applied") }

func with(l recording.Line, edit func(*recording.Line)) recording.Line {
	edit(&l)
	return l
}

func logged(eventType, data string) recording.Line {
	e := event.New()
	e.SetID("1")
	e.SetSource("hub")
	e.SetType(eventType)
	e.SetExtension("clustername", fixture.Cluster)
	e.SetExtension("resourceid", shop(1, "").ID)
	e.DataEncoded = []byte(data)
	return recording.Line{Event: e}
}

// file puts line N at second N.
func file(lines ...recording.Line) string {
	var text []byte
	for i, l := range lines {
		l.Time = fixture.Time.Add(time.Duration(i+1)*time.Second + time.Microsecond)
		text = append(text, recording.Marshal(l, nil, recording.MaxLineBytes)...)
	}
	return string(text)
}

type document struct {
	Events []Step
	Report
	Error string
}

func replayJSON(t *testing.T, text string, options Options) (d document, _ error) {
	t.Helper()
	var out bytes.Buffer
	err := Run(t.Context(), strings.NewReader(text), options, JSON(&out))
	require.NoError(t, json.Unmarshal(out.Bytes(), &d), "%v: %s", err, &out)
	return d, err
}

// outline has the verdicts and the anomalies, and then each bundle's end.
func (d document) outline() string {
	var words []string
	add := func(word string, anomalies []Anomaly) {
		if word != "" {
			words = append(words, word)
		}
		for _, a := range anomalies {
			words = append(words, "!"+a.Type)
		}
	}
	for _, s := range d.Events {
		add(string(s.Verdict), s.Anomalies)
	}
	for _, b := range d.Bundles {
		add(fmt.Sprintf("=%s:%d", b.State, b.Version), b.Anomalies)
	}
	return strings.Join(words, " ")
}

func TestVerdictsAndAnomalies(t *testing.T) {
	type lines = []recording.Line
	v1, v2, deleted := spec(shop(1, "a")), spec(shop(2, "b")), fixture.Delete("shop", 3)
	otherDigest := func(s *bundle.Spec) { s.Annotations = map[string]string{bundle.DigestAnnotation: "other"} }
	noDigest := shop(1, "")
	stock(&noDigest)
	for _, row := range []struct {
		name  string
		lines lines
		want  string
	}{
		{"a resend", lines{v1, v1, answer(1)}, "accepted duplicate =held:1"},
		{"reordered specs", lines{v2, v1, answer(2)}, "accepted stale !spec_went_back =held:2"},
		{"reordered statuses", lines{v1, v2, answer(2), answer(1)}, "accepted accepted !status_went_back =held:2"},
		{"a spec after its delete", lines{v1, spec(deleted), status(deleted.Header, "Deleted"), v2}, "accepted accepted after_delete !spec_went_back =deleted:3"},
		{"a restored hub", lines{v1, answer(1), spec(shop(1, "b"), otherDigest)}, "accepted diverged !other_content =held:1"},
		{"other content under one digest", lines{v1, answer(1), spec(shop(1, "b"))}, "accepted duplicate !other_content =held:1"},
		{"other tokens in a joined file", lines{v1, answer(1), recording.HeaderLine(recording.FromLog, nil), spec(shop(1, "b"))}, "accepted duplicate =held:1"},
		{"no answer", lines{v1, answer(1), v2, v2}, "accepted accepted duplicate =held:2 !never_acknowledged"},
		{"a version that was overtaken", lines{v1, v2, answer(2)}, "accepted accepted =held:2"},
		{"a status without the digest", lines{v1, status(noDigest.Header, "Applied")}, "accepted =held:1 !never_acknowledged"},
		{"a refusal", lines{v1, status(heartbeat.AsRefused(shop(9, "").Header), "Applied")}, "accepted =held:1 !never_acknowledged"},
		{"a status before the resend", lines{answer(1), v1}, "accepted =held:1"},
		{"only a status", lines{answer(4)}, "=unknown:4"},
		{"the log's receipt", lines{v1, logged(logReceived, `{"version":1}`), logged("io.spokewire.bundle.later", `[]`)}, "accepted =held:1"},
		{"a baseline", lines{with(v2, func(l *recording.Line) { l.Baseline = true }), answer(2), v2}, "duplicate =held:2"},
		{"a stock source's edit", lines{spec(shop(1, "a"), stock), spec(shop(1, "b"), stock), status(noDigest.Header, "Applied")}, "accepted accepted !other_content =held:1"},
		{"a stock source's reuse of a name", lines{
			spec(deleted, stock), status(deleted.Header, "Deleted"),
			spec(shop(1, "a"), stock, func(s *bundle.Spec) { s.Time = s.Time.Add(time.Hour) }), status(noDigest.Header, "Applied"),
		}, "accepted accepted =held:1"},
		{"another source's delete", lines{v1, answer(1), spec(deleted, stock, func(s *bundle.Spec) { s.Source, s.Name = "other", "" })}, "accepted ignored =held:1"},
		{"an invalid spec", lines{spec(fixture.Spec("shop", 1, workv1.ManifestWorkSpec{}))}, "malformed"},
		{"another source's topic", lines{with(v1, func(l *recording.Line) { l.Topic = "sources/other/clusters/edge1/sourceevents" })}, "malformed"},
		{"another cluster's topic", lines{with(v1, func(l *recording.Line) { l.Topic = "sources/hub/clusters/edge2/sourceevents" })}, "malformed"},
		{"a spec from an agent", lines{with(v1, func(l *recording.Line) { l.Topic = "sources/hub/clusters/edge1/agentevents" })}, ""},
		{"no CloudEvent", lines{{Topic: "sources/hub/clusters/edge1/sourceevents"}}, "malformed"},
		{"an agent that decided otherwise", lines{with(v1, func(l *recording.Line) { l.Verdict = "stale" }), answer(1)}, "accepted !verdict_differs =held:1"},
		{"an agent that lost its state", lines{
			v2, recording.Note{}.Line(recording.AgentStartedEmpty, time.Time{}), recording.Note{Bundle: new(shop(2, "").Header)}.Line(recording.AgentRecovered, time.Time{}), v1, v2, answer(2),
		}, "accepted stale !spec_went_back accepted =held:2"},
	} {
		for i := range row.lines {
			if row.lines[i].Topic == "" {
				row.lines[i].Cluster = fixture.Cluster
			}
		}
		d, err := replayJSON(t, file(row.lines...), Options{})
		require.NoError(t, err, row.name)
		assert.Equal(t, row.want, d.outline(), row.name)
	}
}

func TestOptionsNarrowAReplay(t *testing.T) {
	text := file(spec(shop(1, "a")), answer(1),
		spec(fixture.Spec("till", 7, shop(1, "a").Work)), spec(shop(5, "a"), func(s *bundle.Spec) { s.Cluster = "edge2" }),
		spec(fixture.Delete("shop", 2), func(s *bundle.Spec) { s.Name = "" }))
	until := func(value string) (u Until) {
		require.NoError(t, u.Set(value))
		return u
	}
	for want, options := range map[string]Options{
		"accepted =held:7 !never_acknowledged":                  {Bundle: "till"},
		"accepted =held:5 !never_acknowledged":                  {Cluster: "edge2"},
		"accepted accepted =deleted:2 !never_acknowledged":      {Cluster: "edge1", Bundle: "shop"},
		"accepted =held:1 !never_acknowledged":                  {Until: until("1")},
		"accepted =held:1":                                      {Until: until("2026-03-01T13:00:02+01:00")},
		"accepted accepted =held:1 =held:7 !never_acknowledged": {Until: until("2026-03-01T12:00:03.000Z")},
	} {
		d, err := replayJSON(t, text, options)
		require.NoError(t, err)
		assert.Equal(t, want, d.outline())
	}
	require.EqualError(t, Run(t.Context(), strings.NewReader(text), Options{Bundle: "shpo"}, silent{}), `it has no event of bundle "shpo"`)
	assert.Error(t, new(Until).Set("yesterday"))
}

func TestDamageCostsOnlyItsOwnLines(t *testing.T) {
	first, second := file(spec(shop(1, "a"))), file(answer(1))
	d, err := replayJSON(t, first+second+first[:100], Options{})
	require.NoError(t, err)
	assert.Equal(t, 3, d.Summary.CutOffAt)
	assert.Equal(t, "accepted =held:1", d.outline())

	d, err = replayJSON(t, first+"oops\n"+second, Options{})
	require.ErrorContains(t, err, "line 2 cannot be read")
	assert.Equal(t, "accepted =held:1", d.outline())

	d, err = replayJSON(t, first+strings.Replace(file(recording.HeaderLine(recording.FromLog, nil)), `"format":1`, `"format":2`, 1), Options{})
	require.ErrorContains(t, err, "newer")
	assert.Equal(t, err.Error(), d.Error)
}

func TestNeitherSecretsNorEscapesArePrinted(t *testing.T) {
	ruled := metav1.Condition{Type: "Degraded", Status: "True", Reason: "ConditionRuleEvaluated", Message: "it is hunter2"}
	told := bundle.Status{Header: shop(1, "").Header, Work: workv1.ManifestWorkStatus{Conditions: []metav1.Condition{ruled}}}
	told.Work.ResourceStatus.Manifests = []workv1.ManifestCondition{{ResourceMeta: workv1.ManifestResourceMeta{Kind: "Secret"}, Conditions: []metav1.Condition{ruled}}}
	secret := spec(fixture.Spec("shop", 1, fixture.Work("", `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {password: hunter2}}`)))
	text := file(secret, lineOf(codec.Status{Agent: "agent", Status: told}), status(bundle.Header{Cluster: "edge1", ID: "\x1b[2J"}, "\x1b[2J")) +
		strings.Replace(file(secret), `"specversion":"1.0"`, `"x":["hunter2"],"specversion":1`, 1)

	var out bytes.Buffer
	require.ErrorContains(t, Run(t.Context(), strings.NewReader(text), Options{}, Text(&out)), "line 4")
	assert.Contains(t, out.String(), "Degraded=True: REDACTED")
	assert.NotContains(t, out.String(), "hunter2")
	assert.NotContains(t, out.String(), "\x1b")
}

// The first file is format 1 as it was released, and is never written again.
func TestStoredRecordingsReplayAsEver(t *testing.T) {
	for _, path := range []string{"testdata/format1.jsonl", "../../examples/recordings/shop.jsonl"} {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		var out bytes.Buffer
		require.NoError(t, Run(t.Context(), bytes.NewReader(text), Options{}, Text(&out)))
		golden := filepath.Join("testdata", strings.TrimSuffix(filepath.Base(path), ".jsonl")+".golden")
		if *update {
			require.NoError(t, os.WriteFile(golden, out.Bytes(), 0o600))
		}
		want, err := os.ReadFile(golden)
		require.NoError(t, err)
		assert.Equal(t, string(want), out.String())
	}
}

func TestAComparisonSaysWhatDiffers(t *testing.T) {
	parse := fixture.Parse[workv1.ManifestWorkStatus]
	recorded := `{conditions: [{type: Healthy, status: "False", reason: InProgress, message: Pod web-1, lastTransitionTime: "2026-03-01T12:00:00Z"}],
		resourceStatus: {manifests: [{resourceMeta: {kind: Deployment, name: web}, conditions: [{type: Repaired, status: "True"}],
		statusFeedback: {values: [{name: ready, fieldValue: {type: Integer, integer: 1}}]}}]}}`
	elsewhere := strings.NewReplacer("web-1", "web-2", "2026", "2027", "Repaired", "Other").Replace(recorded)
	assert.Empty(t, differences(parse(recorded), parse(elsewhere)))
	assert.Equal(t, []string{"Healthy: recorded False (Pod web-1); here False (Pod web-2)", "Deployment web: feedback ready: recorded 1; here 2"},
		differences(parse(recorded), parse(strings.NewReplacer("InProgress", "Failed", "integer: 1", "integer: 2").Replace(elsewhere))))
	assert.Equal(t, []string{"recorded Deleted=True; here Deleting=True: waiting"}, differences(fixture.Status("Deleted", ""), fixture.Status("Deleting", "waiting")))
}

func TestWhatTheHubHasNotedOutweighsTheSpecs(t *testing.T) {
	noted := func(name, data string) recording.Line { return logged(logBundlePrefix+name, data) }
	for want, lines := range map[string][]recording.Line{
		"diverged v5 0":  {spec(shop(3, "a")), answer(3), noted("diverged", `{"version":5}`)},
		"diverged v2 0":  {noted("found", `{"holding":{"version":2}}`)},
		"held v6 0":      {spec(shop(3, "a")), noted("diverged", `{"version":5}`), spec(shop(6, "a")), noted("resolved", `{}`), answer(6)},
		"forgotten v1 0": {spec(shop(1, "a")), noted("forgotten", `{}`)},
		"held v1 1":      {spec(shop(1, "a")), answer(1), noted("lost", `{"version":1}`)},
	} {
		d, err := replayJSON(t, file(lines...), Options{})
		require.NoError(t, err)
		assert.Len(t, d.Events, len(lines))
		assert.Equal(t, want, fmt.Sprintf("%s v%d %d", d.Bundles[0].State, d.Bundles[0].Version, d.Summary.Anomalies))
	}
}
