package testenv

import (
	"time"

	"github.com/prometheus/procfs"
)

// Usage is what a running process has taken of the machine.
type Usage struct {
	CPU time.Duration
	// Resident and PeakResident are in bytes, and count mapped files, such as the program itself.
	Resident, PeakResident uint64
}

// Usage needs Linux.
func (p *Process) Usage() (Usage, error) {
	process, err := procfs.NewProc(p.cmd.Process.Pid)
	if err != nil {
		return Usage{}, err
	}
	stat, err := process.Stat()
	if err != nil {
		return Usage{}, err
	}
	status, err := process.NewStatus()
	return Usage{CPU: time.Duration(stat.CPUTime() * float64(time.Second)), Resident: status.VmRSS, PeakResident: status.VmHWM}, err
}
