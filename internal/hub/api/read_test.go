package api_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"

	"github.com/spokewire/spokewire/internal/pki"
	"github.com/spokewire/spokewire/test/fixture"
	"github.com/spokewire/spokewire/test/testenv"
)

func TestEveryPageOfAListShowsTheStateOfTheFirst(t *testing.T) {
	h := start(t)
	for i := range 6 {
		h.Put(fmt.Sprint("b", i), "", "1")
	}
	client := h.client(works, "")
	whole, err := client.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)

	var paged []unstructured.Unstructured
	pages := 0
	for options := (metav1.ListOptions{Limit: 2}); pages == 0 || options.Continue != ""; pages++ {
		page, err := client.List(t.Context(), options)
		require.NoError(t, err)
		assert.Equal(t, whole.GetResourceVersion(), page.GetResourceVersion())
		paged, options.Continue = append(paged, page.Items...), page.GetContinue()
		h.Put("b5", "", fmt.Sprint("edit ", pages))
		h.Put(fmt.Sprint("b4-new", pages), "", "1")
		h.Delete("b3")
	}
	assert.Equal(t, 3, pages)
	assert.Equal(t, whole.Items, paged)

	exact, err := client.List(t.Context(), metav1.ListOptions{ResourceVersion: whole.GetResourceVersion(), ResourceVersionMatch: metav1.ResourceVersionMatchExact})
	require.NoError(t, err)
	assert.Equal(t, whole, exact)
}

func TestWhatRetentionHasPassedGets410(t *testing.T) {
	h := start(t)
	h.Put("a", "", "1")
	h.Put("b", "", "1")
	client := h.client(works, "")
	page, err := client.List(t.Context(), metav1.ListOptions{Limit: 1})
	require.NoError(t, err)
	for i := range 3 {
		require.NoError(t, h.report(i))
	}
	_, _, err = h.Compact(t.Context(), time.Now().Add(time.Hour), 0)
	require.NoError(t, err)

	_, err = client.List(t.Context(), metav1.ListOptions{Continue: page.GetContinue()})
	assert.True(t, apierrors.IsResourceExpired(err), err)
	_, err = client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: page.GetResourceVersion()})
	assert.True(t, apierrors.IsResourceExpired(err), err)
}

func TestAWatchEndsWithABookmarkPastWhatItDoesNotSelect(t *testing.T) {
	h := start(t)
	h.Put("other", "", "1")
	h.Put("other", "", "2")
	head, err := h.Head(t.Context())
	require.NoError(t, err)
	seen := func(t require.TestingT, allowed bool) (events []string) {
		watcher, err := h.client(works, "").Watch(h.t.Context(), metav1.ListOptions{
			ResourceVersion: "1", LabelSelector: "team=web", AllowWatchBookmarks: allowed, TimeoutSeconds: new(int64(1)),
		})
		require.NoError(t, err)
		for e := range watcher.ResultChan() {
			events = append(events, fmt.Sprint(e.Type, " ", e.Object.(metav1.Object).GetResourceVersion()))
		}
		return events
	}
	testenv.Eventually(t, func(c *assert.CollectT) { assert.Equal(c, []string{fmt.Sprint("BOOKMARK ", head)}, seen(c, true)) })
	assert.Empty(t, seen(t, false))
}

func TestAClientOfMetadataGetsNoMore(t *testing.T) {
	h := start(t)
	h.Put("shop", "", "1")
	client := metadata.NewForConfigOrDie(h.config(pki.Admin)).Resource(works).Namespace(fixture.Cluster)
	list, err := client.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	watcher, err := client.Watch(t.Context(), metav1.ListOptions{ResourceVersion: list.ResourceVersion})
	require.NoError(t, err)
	defer watcher.Stop()
	h.Put("shop", "", "2")
	e := testenv.Receive(t, watcher.ResultChan())
	require.Equal(t, watch.Modified, e.Type, e.Object)
	assert.EqualValues(t, 2, e.Object.(*metav1.PartialObjectMetadata).Generation)
}
