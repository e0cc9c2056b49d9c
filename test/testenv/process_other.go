//go:build !linux

package testenv

import "syscall"

// endWithParent has no means here: servers outlive a parent that is killed.
func endWithParent(*syscall.SysProcAttr) {}
