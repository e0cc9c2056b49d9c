package e2e

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spokewire/spokewire/test/testenv"
)

// terminal runs a command on a pseudo-terminal.
type terminal struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	closed   chan struct{}

	mu     sync.Mutex
	screen strings.Builder
}

// onTerminal leaves the command a standard input that it has already.
func onTerminal(t *testing.T, cmd *exec.Cmd) *terminal {
	t.Helper()
	const stdout = 1
	keyboard, err := pty.StartWithAttrs(cmd, nil, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: stdout})
	require.NoError(t, err)
	term := &terminal{t: t, cmd: cmd, keyboard: keyboard, closed: make(chan struct{})}
	go func() {
		defer close(term.closed)
		defer keyboard.Close()
		_, _ = io.Copy(term, keyboard) // It fails when the command has ended.
	}()
	return term
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.screen.Write(p)
}

// answer waits for a question, and clears the screen of it.
func (term *terminal) answer(pattern, keys string, meanwhile func()) {
	term.t.Helper()
	testenv.Eventually(term.t, func(c *assert.CollectT) {
		term.mu.Lock()
		defer term.mu.Unlock()
		if assert.Regexp(c, pattern, term.screen.String()) {
			term.screen.Reset()
		}
	})
	meanwhile()
	_, err := term.keyboard.WriteString(keys)
	require.NoError(term.t, err)
}

func (term *terminal) wait() (screen string, code int) {
	term.t.Helper()
	testenv.Receive(term.t, term.closed)
	_ = term.cmd.Wait() // The code tells.
	return term.screen.String(), term.cmd.ProcessState.ExitCode()
}

// ran is how a command has ended.
type ran struct {
	stdout, stderr string
	code           int
}

// pipe runs a hub command with this standard input.
func (s *site) pipe(stdin string, args ...string) ran {
	s.t.Helper()
	var stdout, stderr strings.Builder
	cmd := s.hub.Command(s.t.Context(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	require.NoError(s.t, cmd.Start())
	_ = cmd.Wait() // The code tells.
	return ran{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// applyPlain pipes manifests into the bundle "shop".
func (s *site) applyPlain(manifests string, flags ...string) ran {
	s.t.Helper()
	return s.pipe(manifests, append([]string{"apply", "-f", "-", "--cluster", "edge1", "--name", "shop"}, flags...)...)
}

func documents(manifests ...string) string { return strings.Join(manifests, "\n---\n") }
