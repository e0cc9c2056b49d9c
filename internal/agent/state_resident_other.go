//go:build !linux

package agent

func (s *state) dropPages() {}
