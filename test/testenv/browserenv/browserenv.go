// Package browserenv drives a headless Chromium for tests. It is apart from testenv so that other tests need not link its library.
package browserenv

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

const variable = "CHROMIUM"

func find() (string, error) {
	if name := os.Getenv(variable); name != "" {
		path, err := exec.LookPath(name)
		if err != nil {
			return "", fmt.Errorf("$%s: %w", variable, err)
		}
		return path, nil
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New(`chromium is missing: install your system's package, as with "apt install chromium", or set $` + variable + " to its path")
}

// Browser is one tab, which lasts as long as the test.
type Browser struct {
	tb  testing.TB
	ctx context.Context

	mu                   sync.Mutex
	requests, complaints []string
}

// Start returns a browser that accepts one server certificate, as it does for a user who has clicked through its warning.
func Start(tb testing.TB, accepted *x509.Certificate) *Browser {
	tb.Helper()
	path, err := find()
	require.NoError(tb, err)
	pin := sha256.Sum256(accepted.RawSubjectPublicKeyInfo)
	ctx, release := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // It does not start as root otherwise.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("ignore-certificate-errors-spki-list", base64.StdEncoding.EncodeToString(pin[:])),
	)...)
	tb.Cleanup(release)
	ctx, closeTab := chromedp.NewContext(ctx)
	tb.Cleanup(closeTab)
	b := &Browser{tb: tb, ctx: ctx}
	require.NoError(tb, chromedp.Listen(ctx, b.note))
	return b
}

func (b *Browser) note(event any) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch e := event.(type) {
	case *network.EventRequestWillBeSent:
		b.requests = append(b.requests, e.Request.URL)
	case *runtime.EventExceptionThrown:
		b.complaints = append(b.complaints, fmt.Sprintf("%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception))
	case *runtime.EventConsoleAPICalled:
		b.complaints = append(b.complaints, "a call of console."+string(e.Type))
	case *log.EventEntryAdded:
		if level := string(e.Entry.Level); level == "error" || level == "warning" {
			b.complaints = append(b.complaints, e.Entry.Text+" "+e.Entry.URL)
		}
	}
}

// Requests returns the URL of each request so far.
func (b *Browser) Requests() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

// Complaints returns the console's errors and warnings so far.
func (b *Browser) Complaints() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.complaints)
}

func run[T any](b *Browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

// Open goes to a URL.
func (b *Browser) Open(url string) {
	b.tb.Helper()
	_, err := run(b, chromedp.Navigate(url))
	require.NoError(b.tb, err)
}

// Type presses a key for each character. Package kb of chromedp names the other keys.
func (b *Browser) Type(keys string) {
	b.tb.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testenv.Patience)
	defer cancel()
	for _, key := range keys {
		// chromedp.KeyEvent sends the text as an event of its own, which a page cannot prevent as it can a keyboard's.
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(ctx, input.DispatchKeyEvent, event)
			require.NoError(b.tb, err)
		}
	}
}

// Eval returns the value of a JavaScript expression as text.
func (b *Browser) Eval(expression string) string {
	b.tb.Helper()
	value, err := run(b, asText(expression))
	require.NoError(b.tb, err)
	return value
}

func asText(expression string) chromedp.Action[string] {
	return chromedp.Evaluate[string]("String(" + expression + ")")
}

// Await waits until the value of an expression matches a pattern.
func (b *Browser) Await(expression, pattern string) {
	b.tb.Helper()
	testenv.Eventually(b.tb, func(c *assert.CollectT) {
		value, err := run(b, asText(expression))
		require.NoError(c, err, expression)
		assert.Regexp(c, pattern, value, expression)
	})
}

// AwaitText waits until an element is shown, with a text that matches a pattern.
func (b *Browser) AwaitText(selector, pattern string) {
	b.tb.Helper()
	b.Await("[...document.querySelectorAll("+strconv.Quote(selector)+")].find((e) => e.checkVisibility()).innerText", pattern)
}
