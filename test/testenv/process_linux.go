package testenv

import "syscall"

// endWithParent covers a test that panics or is killed.
func endWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
