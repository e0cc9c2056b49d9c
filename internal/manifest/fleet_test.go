package manifest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	cluster  = "apiVersion: spokewire.io/v1alpha1\nkind: Cluster\nmetadata: {name: oslo}\nspec:\n  values:\n"
	set      = "apiVersion: spokewire.io/v1alpha1\nkind: BundleSet\nmetadata: {name: shop}\nspec:\n"
	template = "  template: {spec: {workload: {manifests: [" + firstJSON + "]}}}\n"
)

var everywhere = Options{Name: "shop", Selector: &metav1.LabelSelector{}}

func loadInput(o Options, text string) (Input, error) {
	o.Warn = func(string) {}
	return Load([]string{"-"}, strings.NewReader(text), o)
}

func TestValuesAreKeptAsTheyAreWritten(t *testing.T) {
	in, err := loadInput(Options{}, cluster+`    <<: {merged: 1}
    a.b: &tag "1.10"
    a: *tag
    "no": -7
    big: 9007199254740993
    day: 2026-03-01
    open: true
status: {bundles: {total: 3}}
`)
	require.NoError(t, err)
	text, err := json.Marshal(in.Clusters[0].Spec.Values)
	require.NoError(t, err)
	assert.Equal(t, `{"a":"1.10","a.b":"1.10","big":9007199254740993,"day":"2026-03-01","merged":1,"no":-7,"open":true}`, string(text)) //nolint:testifylint // JSONEq would round the number.

	for _, changed := range []string{"1.10", "1.0", "1e3", "010", "08", "0x10", "1_000", "+47", "yes", "NO", "True", "", "~", "#fff", "[a]", "{a: b}"} {
		_, err := loadInput(Options{}, cluster+"    a: b\n    key: "+changed)
		require.ErrorContains(t, err, "standard input:7: spec.values.key ", changed)
		_, err = loadInput(Options{}, set+"  template:\n    defaults:\n      key: "+changed)
		require.ErrorContains(t, err, "standard input:7: spec.template.defaults.key ", changed)
	}
}

func TestWhatBecomesASetAClusterOrABundle(t *testing.T) {
	const foreign = "apiVersion: cluster.x-k8s.io/v1beta1\nkind: Cluster\nmetadata: {name: a}\n"
	for name, tc := range map[string]struct {
		Options
		text                    string
		clusters, sets, bundles int
	}{
		"the hub's own kinds":           {Options{}, set + template + "---\n" + work + "---\n" + cluster, 1, 1, 1},
		"plain manifests and a cluster": {everywhere, first + "---\n" + foreign + "---\n" + cluster, 1, 1, 0},
		"a ManifestWork as a template":  {everywhere, strings.Replace(work, ", namespace: edge1", "", 1), 0, 1, 0},
		"own kinds for one cluster":     {shop, set + template + "---\n" + cluster + "---\n" + foreign, 0, 0, 1},
	} {
		in, err := loadInput(tc.Options, tc.text)
		require.NoError(t, err, name)
		assert.Equal(t, []int{tc.clusters, tc.sets, tc.bundles}, []int{len(in.Clusters), len(in.Sets), len(in.Bundles)}, name)
	}
}

func TestAFaultInASetOrAClusterHasItsLine(t *testing.T) {
	for _, tc := range []struct {
		Options
		text, want string
	}{
		{Options{}, set + "  rollout:\n    stages:\n    - name: a\n      soke: 1m\n", `:8: unknown field "spec.rollout.stages[0].soke"; check its spelling and indentation against "kubectl explain bundleset.spec.rollout.stages"`},
		{Options{}, set + "  rollout:\n    stages:\n    - name: a\n      soak: 30\n", ":8: spec.rollout.stages[0].soak must be a time with its unit"},
		{Options{}, set + "  rollout:\n    maxFailures: 0.1\n", ":6: spec.rollout.maxFailures must be a whole number, or a percentage"},
		{Options{}, set + "  clusterSelector:\n    matchLabels:\n      ring: 0\n", ":7: spec.clusterSelector.matchLabels.ring must be a string"},
		{Options{}, set + "  clusterSelector:\n    matchLabels:\n", ":6: matchLabels has nothing under it"},
		{Options{}, set + "  template: {defaults: {a: ${spokewire:name}}}\n", "put a placeholder in quotes"},
		{Options{}, cluster + "    on: a\n", ":5: spec.values has a key that YAML reads as true"},
		{Options{}, cluster + "---\n" + cluster, ":7: cluster oslo is also in standard input:1"},
		{Options{}, set + "---\n" + first, ":6: a ConfigMap among BundleSets"},
		{Options{}, strings.Replace(set, "BundleSet", "BundleSets", 1) + "  clusterSelector: {}\n", `:2: kind is "BundleSets"; write BundleSet`},
		{Options{}, strings.Replace(set, "spokewire.io/v1alpha1", "v1", 1) + template, `:1: apiVersion is "v1"; write spokewire.io/v1alpha1`},
		{Options{Cluster: "edge1"}, set, ":1: a BundleSet has its clusters in spec.clusterSelector"},
		{everywhere, set, ":1: a BundleSet has its clusters in spec.clusterSelector"},
		{everywhere, work, `:3: metadata.namespace names the cluster "edge1"`},
		{everywhere, cluster, "no manifests to make a set of"},
		{Options{Selector: everywhere.Selector}, first, "give --name"},
	} {
		_, err := loadInput(tc.Options, tc.text)
		assert.ErrorContains(t, err, tc.want)
	}
}

func TestTheHubsWordOnATemplateIsLocated(t *testing.T) {
	in, err := loadInput(everywhere, first+"---\n"+second)
	require.NoError(t, err)
	assert.Equal(t, "standard input:13: metadata.name: bad", in.Sets[0].Locate("spec.template.spec.workload.manifests[1].metadata.name", "bad"))
	assert.Equal(t, "--name: bad", in.Sets[0].Locate("metadata.name", "bad"))
}
