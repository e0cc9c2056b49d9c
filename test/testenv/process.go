package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// Patience bounds every wait. It is long, since only a failure uses it up.
	Patience = 90 * time.Second
	tick     = 10 * time.Millisecond
)

// Process is a server that can be stopped and started again. Its output goes to LogPath.
type Process struct {
	LogPath string
	// Env is added to the environment of each later start.
	Env []string

	path  string
	args  []string
	ready func(context.Context) error
	// user and workDir are the caller's unless they are set.
	user       *syscall.Credential
	workDir    string
	stopSignal syscall.Signal

	cmd    *exec.Cmd
	exited chan struct{}
}

func newProcess(dir, path string, ready func(context.Context) error, args ...string) *Process {
	return &Process{LogPath: filepath.Join(dir, filepath.Base(path)+".log"), path: path, args: args, ready: ready, stopSignal: syscall.SIGTERM}
}

// command keeps the caller's own hub and cluster out of a child's reach.
func command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return slices.ContainsFunc([]string{"SPOKEWIRE_", "KUBECONFIG=", "ETCD_", "PG"}, func(prefix string) bool { return strings.HasPrefix(entry, prefix) })
	})
	cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	return cmd
}

// Launch starts the process and does not wait for it to be ready.
func (p *Process) Launch(ctx context.Context) error {
	log, err := os.OpenFile(p.LogPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := command(context.WithoutCancel(ctx), p.path, p.args...)
	cmd.Stdout, cmd.Stderr, cmd.Dir = log, log, p.workDir
	cmd.Env = append(cmd.Env, p.Env...)
	// In a group of its own it misses a Ctrl-C, so that the caller can stop servers in order.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Credential: p.user}
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.cmd, p.exited = cmd, exited
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	return nil
}

// Start returns once the process is ready. If it fails, nothing is left running.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Launch(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	for {
		err := p.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(tick):
			continue
		case <-p.exited:
			err = errors.New(p.cmd.ProcessState.String())
		case <-ctx.Done():
		}
		p.Kill()
		return p.failure(fmt.Errorf("not ready: %w", err))
	}
}

// Stop sends SIGTERM, and fails unless the process then exits with status 0.
func (p *Process) Stop() error {
	if p == nil || p.cmd == nil {
		return nil
	}
	_ = p.cmd.Process.Signal(p.stopSignal) // It may have exited, which the status tells.
	defer p.Kill()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		return p.failure(errors.New("it did not stop on SIGTERM"))
	}
	if !p.cmd.ProcessState.Success() {
		return p.failure(errors.New(p.cmd.ProcessState.String()))
	}
	return nil
}

// Kill sends SIGKILL and waits. It does nothing if the process is not running.
func (p *Process) Kill() {
	if p == nil || p.cmd == nil {
		return
	}
	_ = p.cmd.Process.Kill()
	<-p.exited
	p.cmd = nil
}

// Freeze sends SIGSTOP. The process keeps its connections open, and says nothing on them until Thaw.
func (p *Process) Freeze() error { return p.cmd.Process.Signal(syscall.SIGSTOP) }

// Thaw ends a Freeze.
func (p *Process) Thaw() error { return p.cmd.Process.Signal(syscall.SIGCONT) }

// Log returns everything that the process has written, in all its runs.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (p *Process) failure(cause error) error {
	const tailBytes = 4000
	log := p.Log()
	return fmt.Errorf("%s: %w; its log ends:\n%s", filepath.Base(p.path), cause, log[max(0, len(log)-tailBytes):])
}

// Get returns the body of a 200.
func Get(ctx context.Context, client *http.Client, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}
