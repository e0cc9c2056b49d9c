package testenv

import "context"

// NewShipped returns a hub or an agent with just the arguments and variables that a Pod or a
// unit gives it. It logs to dir, and is not started yet.
func NewShipped(dir, program string, args, env []string, ready func(context.Context) error) *Process {
	p := newProcess(dir, program, ready, args...)
	p.Env = env
	return p
}

// In sets the working directory of each later start.
func (p *Process) In(dir string) *Process {
	p.workDir = dir
	return p
}
