package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/fixture"
)

func TestScriptsGetDocuments(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	const shop = `cluster: edge1, bundle: shop, `
	for _, step := range []struct{ command, stdin, want string }{
		{"cluster add edge2 --label tier=test", "", `{cluster: edge2, result: created}`},
		{"apply -f - --cluster edge1 --name shop --wait", s.ConfigMap("a", "1"), `{items: [{` + shop + `version: 1, result: created, reached: healthy}]}`},
		{"diff shop -f - --cluster edge1", s.ConfigMap("a", "1"), `{items: [{` + shop + `version: 1, result: unchanged, dryRun: true}]}`},
		{"apply -f - --cluster edge1 --name shop", s.ConfigMap("b", "1"), `{items: [{` + shop + `version: 2, result: updated,
			prunes: [{kind: ConfigMap, namespace: ` + s.Name + `, name: a, precious: false}]}]}`},
		{"rollback shop --cluster edge1 --to 2", "", `{items: [{` + shop + `version: 2, result: unchanged, rolledBackTo: 2}]}`},
		{"resolve", "", `{items: []}`},
		{"delete shop --cluster edge1 --wait", "", `{items: [{` + shop + `version: 3, result: deleting, reached: deleted}]}`},
		{"cluster delete edge2", "", `{cluster: edge2, result: deleted}`},
		{"log rebuild", "", `{repaired: 0}`},
	} {
		got := s.pipe(step.stdin, strings.Fields(step.command+" -o json")...)
		require.Zero(t, got.code, got.stderr)
		assert.JSONEq(t, string(fixture.JSON(step.want)), got.stdout, step.command)
	}
	recording := s.run("log", "export")
	assert.JSONEq(t, s.pipe(recording, "replay", "-", "-o", "json").stdout, string(fixture.JSON(s.pipe(recording, "replay", "-", "-o", "yaml").stdout)))
}

func TestFinerExitCodesAreForThoseWhoAsk(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	s.apply("", s.ConfigMap("a", "1"))
	file := s.workFile("", s.ConfigMap("a", "2"))
	requireCodes := func(plain, detailed int, args ...string) {
		t.Helper()
		without, with := s.pipe("", args...), s.pipe("", append(args, "--detailed-exit-codes")...)
		assert.Equal(t, []int{plain, detailed}, []int{without.code, with.code}, args)
		assert.Equal(t, plain != 0, strings.Contains(with.stderr, "Error:"), with.stderr)
	}
	requireCodes(0, 3, "diff", "-f", file)
	requireCodes(0, 3, "apply", "-f", file, "--dry-run")
	requireCodes(1, 4, "apply", "-f", file, "--wait", "--timeout", "1ms")
	requireCodes(0, 0, "diff", "-f", file)
	requireCodes(1, 1, "get", "missing")
	require.NoError(t, s.hub.Stop())
	requireCodes(1, 5, "get")
}

func TestNamesAreCompletedAndSelected(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	s.run("cluster", "add", "depot", "--label", "region=north")
	s.apply("", s.ConfigMap("a", "1"))
	require.Zero(t, s.pipe(`{apiVersion: work.open-cluster-management.io/v1, kind: ManifestWork, metadata: {name: stock, namespace: depot, labels: {team: web}},
		spec: {workload: {manifests: [`+s.ConfigMap("a", "1")+`]}}}`, "apply", "-f", "-").code)
	assert.Regexp(t, `^CLUSTER.*\ndepot +stock .*\n$`, s.run("get", "-l", "team=web"))
	assert.Regexp(t, `^CLUSTER.*\nedge1 .*\n$`, s.run("cluster", "list", "-l", "region!=north"))

	complete := func(line string) ran { return s.pipe("", strings.Split("__complete "+line, " ")...) }
	const noFiles = ":4\n"
	for line, want := range map[string]string{
		"get ": "shop\nstock\n" + noFiles, "rollback --cluster edge1 ": "shop\n" + noFiles, "get shop ": noFiles,
		"log export --cluster ": "depot\nedge1\n" + noFiles, "cluster delete e": "edge1\n" + noFiles, "apply --name st": "stock\n" + noFiles,
		"apply --strategy ": "ServerSideApply\nUpdate\nCreateOnly\nReadOnly\n" + noFiles, "get -o ": "json\nyaml\n" + noFiles,
		"apply -f ": ":0\n", "replay ": ":0\n", "serve --data-dir ": ":16\n",
	} {
		assert.Equal(t, want, complete(line).stdout, line)
	}
	require.NoError(t, s.hub.Stop())
	assert.Equal(t, ran{stdout: noFiles}, complete("get "))
}

func TestColourIsForATerminalThatWantsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t).startHub("")
	args := []string{"apply", "--dry-run", "-f", s.workFile("", s.ConfigMap("a", "1"))}
	const green = "\x1b[32m+"
	assert.NotContains(t, s.run(args...), "\x1b")
	assert.Contains(t, s.run(append(args, "--color", "always")...), green)
	for variable, want := range map[string]bool{"TERM=xterm": true, "TERM=dumb": false, "NO_COLOR=1": false} {
		cmd := s.hub.Command(t.Context(), args...)
		cmd.Env = append(cmd.Env, "TERM=xterm", "NO_COLOR=", variable)
		screen, _ := onTerminal(t, cmd).wait()
		assert.Equal(t, want, strings.Contains(screen, green), variable)
	}
}

func TestTerminalEscapesStayText(t *testing.T) {
	t.Parallel()
	s := embeddedSite(t)
	// The cluster refuses this name, and its status quotes it.
	const name = `"a\e[2J\u009b2J\u202e\x7fmark"`
	requireText := func(got ran) {
		t.Helper()
		assert.Contains(t, got.stdout+got.stderr, "mark")
		assert.NotRegexp(t, `[\x00-\x08\x0b-\x1f\x7f-\x{9f}]`, got.stdout+got.stderr)
	}
	odd := s.Manifest("v1 ConfigMap", name, "data: {a: "+name+"}")
	requireText(s.applyPlain(odd, "--dry-run"))
	requireText(s.applyPlain(documents(odd, odd)))
	requireText(s.applyPlain(documents(odd, `{apiVersion: v1, kind: Pod, metadata: {name: `+name+`, annotations: {helm.sh/hook: test}}}`)))
	s.awaitShown("Applied is False")
	for _, command := range []string{"get shop", "explain shop", "history shop", "diff shop"} {
		for _, format := range []string{"", " -o json", " -o yaml"} {
			requireText(s.pipe("", strings.Fields(command+" --cluster edge1"+format)...))
		}
	}
	screen, _ := onTerminal(t, s.hub.Command(t.Context(), "log", "export")).wait()
	requireText(ran{stdout: strings.ReplaceAll(screen, "\r\n", "\n")})
	requireText(s.pipe(s.run("log", "export"), "replay", "-", "-o", "json"))
	requireText(s.applyPlain(s.ConfigMap("a", "1")))
}
