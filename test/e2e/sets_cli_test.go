package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spokewire/spokewire/internal/apis/v1alpha1"
	"github.com/spokewire/spokewire/pkg/bundle"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/fleet"
	"github.com/spokewire/spokewire/test/testenv"
)

// simulatedSites starts a hub with the simulated clusters site-0 to site-3, of which the first is a canary. They refuse a manifest with the word "broken".
func simulatedSites(t *testing.T) (*site, *fleet.Fleet) {
	t.Helper()
	s := newSite(t).startHub("")
	config, err := s.hub.Config()
	require.NoError(t, err)
	f, err := fleet.New(fleet.Config{Hub: config, Outcome: func(_ string, spec bundle.Spec) fleet.Outcome {
		if text, _ := json.Marshal(spec.Work); strings.Contains(string(text), "broken") {
			return fleet.ApplyFailed
		}
		return fleet.Healthy
	}})
	require.NoError(t, err)
	t.Cleanup(f.Stop)
	for i := range 4 {
		require.NoError(t, f.Add(t.Context(), fleet.Site{Name: fmt.Sprint("site-", i), Labels: map[string]string{"env": "prod", "ring": fmt.Sprint(i)}}))
	}
	s.awaitListed(`(?s)(Connected.*){4}`)
	return s, f
}

// applySet pipes manifests into the set "shop".
func (s *site) applySet(manifests string, flags ...string) ran {
	s.t.Helper()
	return s.pipe(manifests, append([]string{"apply", "-f", "-", "--selector", "env=prod", "--name", "shop"}, flags...)...)
}

func (s *site) storedSets() []v1alpha1.BundleSet {
	s.t.Helper()
	return fixture.Parse[v1alpha1.List[v1alpha1.BundleSet]](s.run("rollout", "list", "-o", "json")).Items
}

func (r ran) ends(t *testing.T, code int, pattern string) ran {
	t.Helper()
	require.Equal(t, code, r.code, r.stdout+r.stderr)
	assert.Regexp(t, "(?s)"+pattern, r.stdout+r.stderr)
	return r
}

func shopPage(text string) string { return fixture.ConfigMap("shop", "page", text) }

func TestASetIsRolledOutHaltedAndUndoneFromTheCommandLine(t *testing.T) {
	t.Parallel()
	s, f := simulatedSites(t)
	s.applySet(shopPage("hello ${spokewire:name}"), "--stage", "canary:ring=0", "--progress-deadline", "1s", "--wait").
		ends(t, 0, `set shop created \(revision 1\)\nset shop rolled out: 4 of 4 clusters healthy`)
	held, _ := f.Cluster("site-2").Holds("shop")
	assert.Contains(t, string(held.Work.Workload.Manifests[0].Raw), "hello site-2")
	assert.Contains(t, s.run("get", "shop", "--cluster", "site-2"), "It belongs to the set shop")
	assert.Regexp(t, `shop +1 +Complete +4 +4 +0 +0 +0 +0 +0 +env=prod`, s.run("rollout", "list"))
	for _, words := range [][]string{{"rollout", "undo"}, {"delete", "--set"}, {"apply", "--all-clusters", "--name"}} {
		assert.Regexp(t, "^shop\n:", s.run(append(append([]string{"__complete"}, words...), "")...))
	}

	s.applySet(shopPage("broken"), "--wait").ends(t, 1, `revision 2 has halted.*\n  site-0: Failed: \S`)
	s.pipe("", "rollout", "status", "shop").ends(t, 1, `canary +Halted +1 +0 +0 +0 +1 .*rest +Waiting +3 .*site-0 +canary +Failed +2 .*has halted`)
	s.pipe("", "rollout", "status", "shop", "--watch=false", "--all").ends(t, 1, `site-3 +rest +Pending +1`)
	s.pipe("", "rollout", "undo", "shop", "--dry-run").ends(t, 0, `-  \w+: broken\n\+  \w+: hello .*\(dry run\)`)
	s.pipe("", "rollout", "undo", "shop", "--wait").ends(t, 0, `rolled back \(as revision 3\)\nset shop rolled out: 4 of 4`)
	s.pipe("", "rollout", "status", "shop").ends(t, 0, `revision 3: Complete`)

	s.applySet(shopPage("broken again"), "--auto-undo", "--wait").ends(t, 1, `revision 4 was undone by revision 5; .*site-0`)
	s.pipe("", "rollout", "status", "shop").ends(t, 1, `revision 4 was undone`)
	s.pipe("", "rollout", "history", "shop").ends(t, 0, `REVISION.* 1 +edit +admin .* 3 +rollback +admin `)

	s.pipe("", "delete", "--set", "shop", "--detailed-exit-codes").ends(t, 6, `set shop: it is on 4 clusters.*--confirm-removal`)
	s.pipe("", "delete", "--set", "shop", "--confirm-removal", "--wait").ends(t, 0, `set shop deleted`)
	for _, c := range f.Clusters() {
		_, holds := c.Holds("shop")
		assert.False(t, holds, c.Name)
	}
}

func TestStatusFollowsAPausedRolloutAcrossARestartOfTheHub(t *testing.T) {
	t.Parallel()
	s, f := simulatedSites(t)
	f.Cluster("site-3").Stop()
	s.awaitListed(`site-3 .*Offline`)
	s.applySet(shopPage("1"), "--stage", "canary:ring=0", "--soak", "1h").ends(t, 0, "created")
	s.pipe("", "rollout", "status", "shop", "--timeout", "200ms", "--detailed-exit-codes").ends(t, 4, "timed out")
	s.pipe("", "rollout", "pause", "shop").ends(t, 0, "set shop paused")

	status := onTerminal(t, s.hub.Command(t.Context(), "rollout", "status", "shop"))
	status.answer("Paused", "", func() { require.NoError(t, s.hub.Stop()) })
	status.answer("lost the hub", "", func() { s.start(s.hub.Process) })
	s.applySet(shopPage("1"), "--soak", "0s").ends(t, 0, `updated \(revision 1\)`)
	s.pipe("", "rollout", "resume", "shop").ends(t, 0, "set shop resumed")
	screen, code := status.wait()
	assert.Zero(t, code, screen)
	assert.Contains(t, screen, "Complete")

	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, 3, s.storedSets()[0].Status.Clusters.Healthy) })
	s.pipe("", "rollout", "resume", "shop").ends(t, 0, "set shop unchanged")
	s.run("rollout", "pause", "shop")
	s.pipe("", "rollout", "status", "shop").ends(t, 0, "Paused")
	s.run("rollout", "resume", "shop")
	s.applySet(shopPage("1"), "--stage", "canary").ends(t, 1, "give a name and a selector")
	s.applySet(shopPage("1"), "--stage", "canary:ring=0", "--stage", "next:ring=0", "--dry-run").ends(t, 0, "will wait at stage next, which has no cluster")
	done := s.applySet(shopPage("2"), "--wait", "-o", "json").ends(t, 0, "1 cluster offline")
	assert.Regexp(t, `(?s)^\{.*"set": "shop",\s+"revision": 2,\s+"result": "updated",\s+"reached": "complete"`, done.stdout)
	s.applySet(shopPage("${spokewire:values.title}"), "--reset-rollout", "--wait").ends(t, 1, `site-1: Blocked: .*values.title`)
}

func TestSetsAndClustersComeFromFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	const examples = "../../examples/fleet"
	bad := s.file("bad.yaml", "apiVersion: spokewire.io/v1alpha1\nkind: BundleSet\nmetadata: {name: bad}\nspec:\n  clusterSelector: {}\n"+
		"  template:\n    spec:\n      workload:\n        manifests:\n        - {apiVersion: v1, kind: ConfigMap}\n")
	s.pipe("", "apply", "-f", examples, "-f", bad).ends(t, 1, `bad.yaml:10: spec.template.spec.workload.manifests\[0\].metadata`)
	assert.NotContains(t, s.run("cluster", "list"), "oslo")

	assert.Equal(t, "cluster oslo created\ncluster lyon created\nset kiosk created (revision 1)\n", s.run("apply", "-f", examples))
	assert.Regexp(t, `(?s)Bienvenue, lyon.*replicas: 3\n.*nginx:1.28-alpine`, s.run("rollout", "preview", "kiosk", "--cluster", "lyon"))
	s.pipe("", "rollout", "preview", "kiosk", "--cluster", "edge1").ends(t, 1, "values.greeting is missing")
	s.pipe("", "diff", "-f", examples, "--detailed-exit-codes").ends(t, 0, "no differences")
	exported := documents(s.run("rollout", "list", "-o", "yaml"), s.run("cluster", "list", "-o", "yaml"))
	assert.Equal(t, 4, strings.Count(s.pipe(exported, "apply", "-f", "-").ends(t, 0, "").stdout, " unchanged"))

	s.run("cluster", "add", "lyon", "--value", "password=a=b,c")
	s.run("cluster", "add", "lyon", "--label", "tier=gold")
	const secret = `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: "${spokewire:values.password} ${spokewire:values.replicas}"}}`
	preview := []string{"rollout", "preview", "kiosk", "--cluster", "lyon", "-f", "-", "--all-clusters"}
	s.pipe(secret, preview...).ends(t, 0, "a: REDACTED")
	s.pipe(secret, append(preview, "--show-secrets")...).ends(t, 0, "a: a=b,c 3\n")

	// Plain manifests replace the template and the selector, and nothing else.
	before := s.storedSets()[0].Spec
	plain := []string{"apply", "-f", "-", "--selector", "env in (prod,test)", "--name", "kiosk", "--max-failures", "10%"}
	s.pipe(secret, append(plain, "--dry-run")...).ends(t, 0, `\+\+\+ Secret db.*-  matchLabels:.*-  maxFailures: 0\n\+  maxFailures: 10%.*would prune Namespace spokewire-kiosk`)
	s.pipe(secret, plain...).ends(t, 1, "Namespace spokewire-kiosk, of set kiosk.*--confirm-prune")
	s.pipe(secret, append(plain, "--confirm-prune")...).ends(t, 0, `updated \(revision 2\)`)
	after := s.storedSets()[0].Spec
	assert.Equal(t, "env in (prod,test)", metav1.FormatLabelSelector(after.ClusterSelector))
	assert.Equal(t, "10%", after.Rollout.MaxFailures.String())
	after.Rollout.MaxFailures = before.Rollout.MaxFailures
	assert.Equal(t, before.Rollout, after.Rollout)
	assert.Equal(t, before.Template.Defaults, after.Template.Defaults)
	s.pipe("", "diff", "-f", examples+"/clusters.yaml").ends(t, 0, `-  tier: gold.*-  password: REDACTED.*lyon loses what the input lacks: label tier, value password`)
}

func TestARemovalFromManyClustersIsConfirmed(t *testing.T) {
	t.Parallel()
	s, _ := simulatedSites(t)
	file := s.file("page.yaml", shopPage("1"))
	apply := func(flags ...string) []string {
		return append([]string{"apply", "-f", file, "--name", "shop"}, flags...)
	}
	s.run(apply("--selector", "env=prod", "--wait")...)
	for want, flags := range map[string][]string{
		"it is empty":      {"--selector", ""},
		"env has no value": {"--selector", "env!="},
		"leave one out":    {"--selector", "env=prod", "--cluster", "edge1"},
		"are for a set":    {"--cluster", "edge1", "--soak", "1m"},
	} {
		s.pipe("", apply(flags...)...).ends(t, 1, want)
	}

	relabelled := ""
	for i := range 2 {
		relabelled += fmt.Sprintf("---\n{apiVersion: spokewire.io/v1alpha1, kind: Cluster, metadata: {name: site-%d, labels: {env: test, ring: last}}}\n", i)
	}
	s.pipe(relabelled, "apply", "-f", "-").ends(t, 1, `set shop: the new labels take it from 2 of its 4 clusters \(site-0, site-1\)`)
	assert.NotContains(t, s.run("cluster", "list"), "env=test")

	narrow := apply("--selector", "ring=0")
	s.pipe("", append(narrow, "--dry-run")...).ends(t, 0, `would leave 3 clusters \(site-1, site-2, site-3\)\nthis needs confirmation`)
	fromEnvironment := s.hub.Command(t.Context(), narrow...)
	fromEnvironment.Env = append(fromEnvironment.Env, "SPOKEWIRE_CONFIRM_REMOVAL=true")
	output, _ := fromEnvironment.CombinedOutput()
	assert.Regexp(t, `(?s)nothing was deleted.*3 of .*4 .*--confirm-removal`, string(output))
	for _, step := range []struct{ keys, selector string }{{"n\n", "env=prod"}, {"y\n", "ring=0"}} {
		term := onTerminal(t, s.hub.Command(t.Context(), narrow...))
		term.answer(`Remove them\? \[y/N\]`, step.keys, func() {})
		term.wait()
		assert.Equal(t, step.selector, metav1.FormatLabelSelector(s.storedSets()[0].Spec.ClusterSelector))
	}
	s.pipe(relabelled, "apply", "-f", "-", "--confirm-removal").ends(t, 0, `cluster site-0 leaves 1 set \(shop\)`)
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Empty(c, s.run("get")) })
}
