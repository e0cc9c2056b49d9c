package testenv

import (
	"fmt"
	"os"
	"strings"
)

// PeakMemory returns the most bytes that a running process has had resident. It needs Linux.
func (p *Process) PeakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int64
	_, err = fmt.Sscan(peak, &kibibytes)
	return kibibytes << 10, err
}
