package web

import (
	"bufio"
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

var liveAttributes = regexp.MustCompile(`data-live="([^"]*)" data-stamp="([^"]*)"`)

// follow opens a page's stream. The channel has its stamps, and is closed when it ends.
func (h *hub) follow(path string) <-chan string {
	server := httptest.NewServer(h.handler)
	h.tb.Cleanup(server.Close)
	request, err := http.NewRequestWithContext(h.tb.Context(), http.MethodGet, server.URL+html.UnescapeString(liveAttributes.FindStringSubmatch(h.html(path))[1]), nil)
	require.NoError(h.tb, err)
	request.AddCookie(h.cookie)
	stamps := make(chan string, 64)
	go func() {
		defer close(stamps)
		response, err := server.Client().Do(request)
		if err != nil {
			return
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			if stamp, isData := strings.CutPrefix(lines.Text(), "data: "); isData {
				stamps <- stamp
			}
		}
	}()
	return stamps
}

// nextAfter skips the beats that repeat a stamp. It is empty if the stream ends.
func nextAfter(t *testing.T, stamps <-chan string, known string) string {
	t.Helper()
	for range 5 {
		if stamp := testenv.Receive(t, stamps); stamp != known {
			return stamp
		}
	}
	return known
}

func TestAStreamHasThePagesStampUntilItsEnd(t *testing.T) {
	for name, end := range map[string]func(*hub){
		"the hub stops":       func(h *hub) { close(h.stop) },
		"the viewer logs out": func(h *hub) { h.send(http.MethodPost, "/ui/logout", "") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHub(t)
			shown := func() string { return liveAttributes.FindStringSubmatch(h.html(shopPath))[2] }
			h.Put("shop", "", "1")
			stamps, first := h.follow(shopPath), shown()
			assert.Equal(t, first, testenv.Receive(t, stamps))
			h.Put("shop", "", "2")
			second := nextAfter(t, stamps, first)
			assert.NotEqual(t, first, second)
			assert.Equal(t, shown(), second)
			end(h)
			assert.Empty(t, nextAfter(t, stamps, second))
		})
	}
}

func TestAQuietStreamBeatsUntilItsSessionExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stream := newHub(t).send(http.MethodGet, "/ui/live", "")
		assert.Equal(t, int(sessionLifetime/liveBeat), strings.Count(stream.Body.String(), "data: "))
	})
}
