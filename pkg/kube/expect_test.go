package kube_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/pkg/kube"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestAnAnswerSparesTheFirstRead(t *testing.T) {
	s := parallelSandbox(t)
	f := follow(t, s, testenv.ConfigMaps, kube.WatchOptions{PollEvery: rarely})
	require.NoError(t, f.Synced(t.Context()))
	expected, late := f.ref, f.ref
	expected.Name, late.Name = "expected", "late"

	expectation := f.Expect("writer", []kube.Ref{expected}, nil)
	assert.True(t, expectation.Unseen(expected))
	answered := expectation.Answered
	answered(expected, s.Create(testenv.ConfigMaps, s.ConfigMap("expected", "1")))
	before := len(s.Requests())
	live, err := f.Get(t.Context(), expected)
	require.NoError(t, err)
	assert.Equal(t, "expected", live.GetName())
	assert.Empty(t, s.Requests()[before:])

	// This one has changed between the answer and the start of its tracking, which no event will tell.
	stale := s.Create(testenv.ConfigMaps, s.ConfigMap("late", "1"))
	s.Patch(testenv.ConfigMaps, "late", `data: {value: "2"}`)
	s.Create(testenv.ConfigMaps, s.ConfigMap("a", "passed"))
	f.await("passed")
	f.Track("other", []kube.Ref{late})
	answered(late, stale)
	live, err = f.Get(t.Context(), late)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"value": "2"}, live.Object["data"])
	f.Track("other", nil)
	assert.False(t, f.Expect("other", []kube.Ref{late}, nil).Unseen(late))
}

func TestOnlyASelectionThatMayHaveMembersIsListed(t *testing.T) {
	s := parallelSandbox(t)
	label := func(name string) {
		s.Create(testenv.ConfigMaps, s.ConfigMap(name, "1"))
		s.Patch(testenv.ConfigMaps, name, `metadata: {labels: {app: `+name+`}}`)
	}
	of := func(labels string) kube.Selection {
		return kube.Selection{GroupVersionResource: testenv.ConfigMaps, Namespace: s.Name, Labels: labels}
	}
	label("listed")
	client, err := kube.NewClient(s.User.Config)
	require.NoError(t, err)
	f := follower{t: t, ref: kube.Ref{GroupVersionResource: testenv.ConfigMaps, Namespace: s.Name, Name: "a"}, changed: make(chan string, 1000)}
	f.Watcher = kube.NewWatcher(client, func(owner string) { f.changed <- owner })
	f.Expect("owner", []kube.Ref{f.ref}, []kube.Selection{of("app=first")})
	testenv.Background(t, f.Run)
	require.NoError(t, f.Synced(t.Context()))
	label("watched")
	s.Create(testenv.ConfigMaps, s.ConfigMap("a", "passed"))
	f.await("passed")

	for labels, want := range map[string]struct{ members, requests int }{
		"app=listed": {1, 1}, "app=watched": {1, 1}, "app in (listed, watched)": {2, 1}, "app=new": {0, 0}, "app=listed,tier=new": {0, 0},
	} {
		before := len(s.Requests())
		f.Expect("owner", nil, []kube.Selection{of(labels)})
		members, err := f.List(t.Context(), of(labels))
		require.NoError(t, err)
		assert.Len(t, members, want.members, labels)
		assert.Len(t, s.Requests()[before:], want.requests, labels)
	}
	label("new")
	testenv.Eventually(t, func(c *assert.CollectT) {
		members, err := f.List(t.Context(), of("app=new"))
		require.NoError(c, err)
		assert.Len(c, members, 1)
	})
}
